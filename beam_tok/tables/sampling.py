"""Priority sampling, which shrinks a word table to fit a budget of cells. A word takes a cell for each symbol, plus
one.

A word is kept with probability min(1, count / threshold), and its count becomes max(count, threshold). So every count
keeps its expected value. The word's hash serves as the random number, so the sample does not depend on how the table is
split.
"""

import math

import numpy as np

from beam_tok.tables.symbol_table import lengths_of
from beam_tok.tables.word_table import WordTable

WHOLE = 1  # This threshold keeps every word.

# Priorities are binned by the top bits of their float64: sixteen bins to each doubling.
_SHIFT = 48
_BIN_OF_ONE = 0x3FF0
_BINS = 16 * 96


def cells_by_priority(table: WordTable) -> np.ndarray:
    """A histogram of how many cells the words in each bin of priority need.

    The histograms of several tables can be added.
    """
    bins = (_priorities(table).view(np.int64) >> _SHIFT) - _BIN_OF_ONE
    return np.bincount(bins, lengths_of(table) + 1, _BINS).astype(np.int64)


def threshold_to_fit(histogram: np.ndarray | int, budget: int) -> int:
    cells_from_bin = np.cumsum(np.atleast_1d(histogram)[::-1])[::-1]
    first_bin = np.count_nonzero(cells_from_bin > budget)
    return math.ceil(np.int64((first_bin + _BIN_OF_ONE) << _SHIFT).view(np.float64))


def sample(table: WordTable, threshold: int) -> WordTable:
    kept = table.select(np.flatnonzero(_priorities(table) >= threshold))
    return kept._replace(counts=np.maximum(kept.counts, threshold))


def _priorities(table: WordTable) -> np.ndarray:
    return table.counts * 2.0**32 / ((table.hashes >> 16 & 0xFFFFFFFF) + 1)
