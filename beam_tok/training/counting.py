"""Counts the words of a batch of texts, with the sampling, weights and special tokens that the options ask for."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from beam_tok.options import CountOptions
from beam_tok.tables.weighting import in_sample
from beam_tok.tables.word_table import WordCounter
from beam_tok.text.added_tokens import TEXT, AddedToken, Segments, TokenFinder
from beam_tok.text.normalise import normalise
from beam_tok.text.texts import Texts
from beam_tok.text.words import WordSplitter


class Counted(NamedTuple):
    left_out: int  # Texts that are not in the sample.
    with_specials: int  # Texts that spell a special token. It is counted only if `specials` was not chosen.


def count_words(
    counter: WordCounter, texts: Texts, weights: np.ndarray | int, options: CountOptions, pattern: str
) -> Counted:
    """`weights` is in parts of WEIGHT_SCALE: one for each text, or one for all."""
    finder, total = _finder_for(options.all_special_tokens), texts.number
    with_specials = finder.count_holders(texts) if options.specials is None else 0

    def keep(rows: np.ndarray) -> tuple[Texts, np.ndarray | int]:
        return texts.select(rows), weights if isinstance(weights, int) else weights[rows]

    if options.sample < 1:
        texts, weights = keep(np.flatnonzero(in_sample(normalise(texts, options.normalize), options.sample)))
    left_out = total - texts.number
    if options.specials == "parse":
        texts, ids, firsts = finder.cut(Segments.whole(texts))
        weights = weights if isinstance(weights, int) else np.repeat(weights, np.diff(firsts))
        texts, weights = keep(np.flatnonzero(ids == TEXT))
    counter.add_pieces(WordSplitter(pattern, options.analysers), normalise(texts, options.normalize), weights)
    return Counted(left_out, with_specials)


@lru_cache(4)
def _finder_for(tokens: tuple[str, ...]) -> TokenFinder:
    return TokenFinder.of([AddedToken(index, token) for index, token in enumerate(tokens)])
