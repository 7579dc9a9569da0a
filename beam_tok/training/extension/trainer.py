"""Trains new tokens for a base."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_tok.tables.word_table import WordTable
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.training.alphabet import Foundation, choose_alphabet
from beam_tok.training.extension.base import read_base
from beam_tok.training.extension.growing import GrowingBase
from beam_tok.training.extension.marks import keeping_marks, marks_near, marks_of
from beam_tok.training.extension.writing import write_extended
from beam_tok.training.rounds import Training
from beam_tok.training.trainers import BpeTrainer, Finished


@dataclass(frozen=True)
class ExtensionTrainer(BpeTrainer):
    base: Tokenizer
    chat_template: bytes | None

    def size_of(self, growing: Any) -> int:
        return self.base.vocab_size + growing.new_ids

    def lay_foundation(self, units: Iterable[WordTable]) -> Foundation:
        most_ids = (self.base.vocab_size + self.options.most_tokens) // 2  # That is half of the new ids.
        start = GrowingBase(self.base, self.options.scripts)
        return choose_alphabet(units, start, self.options, most_ids=most_ids, size_of=self.size_of)

    def finish(self, training: Training) -> Finished:
        foundation, original = training.foundation, read_base(self.base).content
        grown: GrowingBase = foundation.model.extended(training.merges.pairs)
        used = (char for char, count in foundation.char_counts.items() if count >= foundation.least_count)
        marks = set() if self.options.keep_split else marks_near(marks_of(self.options.scripts), used)
        content = keeping_marks(original, marks)
        split_changed = content is not original
        model, new_tokens = write_extended(grown, content)
        characters = len(grown.new_chars) + foundation.char_merges
        parts = {
            "base": self.base.vocab_size,
            "special": 0,
            "characters": characters,
            "cluster_merges": foundation.size - self.base.vocab_size - characters,
            "merges": len(training.merges.counts),
        }
        return Finished(
            model,
            parts,
            foundation.merges.then(training.merges),
            has_id=np.ones(len(grown.merges), np.bool_),
            first_learnt=len(foundation.merges.counts),
            more={"extension": {"base": self.base.fingerprint, "split_changed": split_changed, "tokens": new_tokens}},
            chat_template=self.chat_template,
        )
