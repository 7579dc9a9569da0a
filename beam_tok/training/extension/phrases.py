"""The second stage of `phrases`: BPE goes on from the first stage's tokenizer, under a split that keeps lines whole.

This is the method of SuperBPE (Liu et al., 2025). The stored tokenizer has only the wider split.
"""

from dataclasses import replace
from typing import Any

from beam_tok.options import TrainOptions
from beam_tok.text.pattern import is_our_pattern
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.training.alphabet import Foundation
from beam_tok.training.counting import TextRules
from beam_tok.training.extension.base import read_base
from beam_tok.training.extension.growing import GrowingBase
from beam_tok.training.extension.splits import with_patterns
from beam_tok.training.extension.writing import write_extended
from beam_tok.training.merging import NO_MERGES
from beam_tok.training.rounds import Training

MOST_WORDS = 4
# A phrase runs up to a number, or to the space before one, or else to the end of its line.
_PHRASE = r"(?:[^\p{N}\r\n ]| (?!\p{N}))+[\r\n]*"
_PHRASES_AND_OUR_NUMBERS = _PHRASE + r"| ?\p{N}{1,3}|[\r\n]+"


def first_stage(options: TrainOptions) -> TrainOptions:
    """The options for the stage that trains on words. It leaves the phrases' share of the new ids free."""
    left_free = int(options.phrases * (options.add or options.most_tokens))
    return replace(options, vocab_size=options.most_tokens - left_free, phrases=0) if left_free else options


def phrase_rules(rules: TextRules) -> TextRules:
    """The rules for counting phrases, given those for counting words."""
    patterns = tuple(map(_widened, rules.patterns))
    return rules._replace(patterns=(_PHRASES_AND_OUR_NUMBERS,) if patterns == rules.patterns else patterns)


def begin_phrases(options: TrainOptions, first: Tokenizer) -> list[Training]:
    foundation = Foundation(GrowingBase(first, (), most_words=MOST_WORDS), NO_MERGES, 0, 0, first.vocab_size)
    return [Training(options, foundation, {}, merges_per_id=1)]


def finish_phrases(training: Training) -> list[Tokenizer]:
    """The final tokenizer, with one record of training for both stages."""
    grown: GrowingBase = training.foundation.model.extended(training.merges.pairs)
    first, record = grown.base, dict(grown.base.training or {})
    content = with_patterns(original := read_base(first).content, _widened)
    model, phrases = write_extended(grown, content)
    record |= {
        "fingerprint": model.fingerprint,
        "options": training.options.to_json(),
        "rounds": record["rounds"] + [done._asdict() for done in training.rounds],
        "merge_counts": record["merge_counts"] + training.merges.counts.tolist(),
        "merge_replacements": record["merge_replacements"] + training.merges.replacements.tolist(),
    }
    sizes = {"size": model.size, "phrases": len(phrases), "short_by": training.options.most_tokens - model.size}
    record["vocabulary"] = record["vocabulary"] | sizes
    if extension := record.get("extension"):
        record["extension"] = _with_phrases(extension, phrases)
        record["extension"]["split_changed"] |= content is not original
    return [Tokenizer(model, record, first.chat_template)]


def _with_phrases(extension: dict[str, Any], phrases: list[dict[str, Any]]) -> dict[str, Any]:
    """Add the phrases to the list of new tokens. Each one's `base_ids` must name only tokens of the base."""
    spelled = {token["id"]: token["base_ids"] for token in extension["tokens"]}
    for phrase in phrases:
        phrase["base_ids"] = [index for part in phrase["base_ids"] for index in spelled.get(part, [part])]
    return extension | {"tokens": extension["tokens"] + phrases}


def _widened(pattern: str) -> str:
    """Numbers are still split as they were, so that the tokens for them stay in use."""
    if is_our_pattern(pattern):
        return _PHRASES_AND_OUR_NUMBERS
    return f"{_PHRASE}|{pattern}" if r"\p{L}" in pattern else pattern
