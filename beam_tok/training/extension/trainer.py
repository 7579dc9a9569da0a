"""Trains new tokens for a base, and writes them into a copy of the base's tokenizer.json."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_tok.tables.word_table import WordTable
from beam_tok.tokenizer.folder import parse_model
from beam_tok.tokenizer.model import HF_FILE, to_json_bytes
from beam_tok.tokenizer.pretrained.byte_chars import spell_bytes
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.training.alphabet import Foundation, choose_alphabet
from beam_tok.training.extension.base import read_base, read_base_vocabulary
from beam_tok.training.extension.growing import GrowingBase
from beam_tok.training.extension.marks import keeping_marks, marks_near, marks_of
from beam_tok.training.rounds import Training
from beam_tok.training.trainers import BpeTrainer, Finished

# A model's own class, such as Qwen2Tokenizer, builds its split in code and ignores the one in tokenizer.json.
_CLASS_THAT_OBEYS_THE_FILE = "PreTrainedTokenizerFast"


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
        foundation, (original, config, _) = training.foundation, read_base(self.base)
        grown: GrowingBase = foundation.model.extended(training.merges.pairs)
        new_tokens, new_merges = self._new_tokens(grown)
        used = (char for char, count in foundation.char_counts.items() if count >= foundation.least_count)
        marks = set() if self.options.keep_split else marks_near(marks_of(self.options.scripts), used)
        content = keeping_marks(original, marks)
        if split_changed := content is not original:
            config = {name: value for name, value in config.items() if name != "auto_map"}
            config["tokenizer_class"] = _CLASS_THAT_OBEYS_THE_FILE

        # `tokenizers` gives an added token that is outside the vocabulary the id after the vocabulary's last. So the
        # added tokens must join the vocabulary, or they would move behind the new tokens.
        vocab = content["model"]["vocab"] | {token.content: token.id for token in self.base.model.added_tokens}
        vocab |= {token["token"]: token["id"] for token in new_tokens}
        merges = [pair.split(" ") if isinstance(pair, str) else pair for pair in content["model"]["merges"]]
        content = content | {"model": content["model"] | {"vocab": vocab, "merges": merges + new_merges}}
        characters = len(grown.new_chars) + foundation.char_merges
        parts = {
            "base": self.base.vocab_size,
            "special": 0,
            "characters": characters,
            "cluster_merges": foundation.size - self.base.vocab_size - characters,
            "merges": len(training.merges.counts),
        }
        return Finished(
            parse_model(HF_FILE, to_json_bytes(content), config),
            parts,
            foundation.merges.then(training.merges),
            has_id=np.ones(len(grown.merges), np.bool_),
            first_learnt=len(foundation.merges.counts),
            more={"extension": {"base": self.base.fingerprint, "split_changed": split_changed, "tokens": new_tokens}},
            chat_template=self.chat_template,
        )

    def _new_tokens(self, grown: GrowingBase) -> tuple[list[dict[str, Any]], list[list[str]]]:
        """Each new token with its id and the base's ids that spelled it, and the new merges as the file spells them."""
        pieces, (old, old_ids, _) = grown.all_pieces, read_base_vocabulary(self.base).vocabulary
        vocab, unk = (model := read_base(self.base).content["model"])["vocab"], model.get("unk_token")

        def spelling(piece: int) -> str:
            return spell_bytes(pieces.texts[piece].encode("latin-1")) if pieces.is_byte_level else pieces.texts[piece]

        def stand_ins(char: str) -> list[int]:
            tokens = [f"<0x{byte:02X}>" for byte in char.encode()] if model.get("byte_fallback") else [unk]
            return [vocab[token] for token in tokens]

        base_ids = [[index] for index in old_ids.tolist()]
        base_ids[old.first_merged : old.first_merged] = map(stand_ins, grown.new_chars)
        new = [*range(old.first_merged, pieces.first_merged), *range(len(base_ids), len(pieces.texts))]
        for left, right in grown.merges.tolist():
            base_ids.append(base_ids[left] + base_ids[right])
        tokens = [
            {"id": index, "token": spelling(piece), "base_ids": base_ids[piece]}
            for index, piece in enumerate(new, self.base.vocab_size)
        ]
        return tokens, [[spelling(left), spelling(right)] for left, right in grown.merges.tolist()]
