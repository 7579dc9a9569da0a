"""Settles how a tokenizer is trained, from the options and any base."""

from dataclasses import replace
from typing import Any, NamedTuple

from beam_tok import storage
from beam_tok.dataset.settings import SETTINGS_FILE
from beam_tok.errors import BeamTokError, require_between
from beam_tok.options import MAX_VOCAB_SIZE, SETTLED_BY_BASE, TrainOptions
from beam_tok.report.comparison import Sample, compare
from beam_tok.text.packed_pattern import PackedPattern
from beam_tok.tokenizer import folder
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.training.counting import TextRules
from beam_tok.training.extension.base import text_rules
from beam_tok.training.extension.phrases import first_stage
from beam_tok.training.extension.trainer import ExtensionTrainer
from beam_tok.training.train import trainer_for
from beam_tok.training.trainers import Trainer


class Recipe(NamedTuple):
    options: TrainOptions
    rules: TextRules
    trainer: Trainer

    @staticmethod
    def from_nothing(options: TrainOptions, pattern: str) -> Recipe:
        return Recipe(options, TextRules.of(options, pattern), trainer_for(first_stage(options), pattern))

    @staticmethod
    def from_base(options: TrainOptions, base: Tokenizer, for_workers: Tokenizer) -> Recipe:
        """`for_workers` is the base in the form in which it travels."""
        rules, add = text_rules(base, options), options.add or 0
        require_between("add", add, 1, MAX_VOCAB_SIZE - base.vocab_size)
        options = replace(options, vocab_size=base.vocab_size + add, normalize=rules.normalize)
        rules = rules._replace(patterns=tuple(map(PackedPattern, rules.patterns)))
        return Recipe(
            options, rules, ExtensionTrainer(first_stage(options), rules.patterns[-1], for_workers, base.chat_template)
        )


def refuse_settled_options(given: dict[str, Any]) -> None:
    if given.get("base") is not None and (settled := SETTLED_BY_BASE & given.keys()):
        raise BeamTokError(f"`{min(settled)}` does not apply with `base`, which has its own")


def check_output(path: str, *, overwrite: bool) -> None:
    if storage.describe(f"{path}/{SETTINGS_FILE}"):
        raise BeamTokError(f"{path} is a dataset: a tokenizer needs another folder")
    folder.check_target(path, overwrite=overwrite)


def with_comparison(extended: Tokenizer, base: Tokenizer, sample: Sample) -> Tokenizer:
    training = extended.training or {}
    extension = training["extension"] | {"comparison": compare(base, extended, sample)}
    return Tokenizer(extended.model, training | {"extension": extension}, extended.chat_template)
