"""Counts the words of a batch of texts, with the sampling, weights and special tokens that the options ask for."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from beam_tok.options import CountOptions
from beam_tok.tables.weighting import in_sample
from beam_tok.tables.word_table import WordCounter
from beam_tok.text.added_tokens import TEXT, AddedToken, Segments, TokenFinder
from beam_tok.text.normalise import normalise
from beam_tok.text.pattern import BYTE_LEVEL_PATTERN, current_pattern
from beam_tok.text.texts import Texts
from beam_tok.text.words import WordSplitter
from beam_tok.tokenizer.bpe.encoder import with_prefixes
from beam_tok.tokenizer.bpe.engine import Prefix


class Counted(NamedTuple):
    left_out: int  # Texts that are not in the sample.
    with_specials: int  # Texts that spell a special token. It is counted only if `specials` was not chosen.


class TextRules(NamedTuple):
    """What a tokenizer does to a text before it merges anything."""

    patterns: tuple[str, ...]  # These are its word splits, in order.
    normalize: str
    added_tokens: tuple[AddedToken, ...]
    prefix: Prefix = Prefix()

    @staticmethod
    def of(options: CountOptions, pattern: str) -> TextRules:
        """The rules of a tokenizer that is trained from nothing."""
        specials = tuple(AddedToken(index, token) for index, token in enumerate(options.all_special_tokens))
        return TextRules((pattern,), options.normalize, specials)


def pattern_for(options: CountOptions) -> str:
    """The word split for text that is counted from now on."""
    return BYTE_LEVEL_PATTERN if options.byte_level else current_pattern()


def count_words(
    counter: WordCounter, texts: Texts, weights: np.ndarray | int, options: CountOptions, rules: TextRules
) -> Counted:
    """`weights` is in parts of WEIGHT_SCALE: one for each text, or one for all."""
    finder, total = _finder_for(tuple(token for token in rules.added_tokens if token.special)), texts.number
    with_specials = finder.count_holders(texts) if options.specials is None else 0

    def keep(rows: np.ndarray) -> tuple[Texts, np.ndarray | int]:
        return texts.select(rows), weights if isinstance(weights, int) else weights[rows]

    if options.sample < 1:
        texts, weights = keep(np.flatnonzero(in_sample(normalise(texts, rules.normalize), options.sample)))
    left_out = total - texts.number
    if parsed := tuple(token for token in rules.added_tokens if options.specials == "parse" or not token.special):
        texts, ids, firsts = _finder_for(parsed).cut(Segments.whole(texts))
        weights = weights if isinstance(weights, int) else np.repeat(weights, np.diff(firsts))
        texts, weights = (texts, weights) if (ids == TEXT).all() else keep(np.flatnonzero(ids == TEXT))
    splitter = WordSplitter(rules.patterns[-1], options.analysers, earlier_patterns=rules.patterns[:-1])
    counter.add_pieces(splitter, with_prefixes(rules.prefix, normalise(texts, rules.normalize)), weights)
    return Counted(left_out, with_specials)


_finder_for = lru_cache(4)(TokenFinder.of)
