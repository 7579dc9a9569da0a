"""Weights and samples of records. Weighted counts are summed as whole numbers, so order cannot change them."""

import numpy as np

from beam_tok.options import WEIGHT_SCALE
from beam_tok.tables.word_index import hashes_of
from beam_tok.tables.word_table import WordTable
from beam_tok.text.texts import Texts


def in_sample(texts: Texts, share: float) -> np.ndarray:
    """Which texts are in the sample. A hash of the text decides, so moving or resharding a corpus changes nothing."""
    return (hashes_of(texts.spans) & 0xFFFFFFFF) < share * 2**32


def unscaled(table: WordTable) -> WordTable:
    """Divide weighted counts by WEIGHT_SCALE, and round them to whole numbers.

    A count of 0.3 becomes 1 with probability 0.3, and the word's hash serves as the random number. Rounding to nearest
    would erase every rare word of an input whose weight is under a half, and in Thai most words are rare.
    """
    counts = (table.counts + ((table.hashes & 0xFFFF) * WEIGHT_SCALE >> 16)) // WEIGHT_SCALE
    table = table._replace(counts=counts)
    return table if counts.all() else table.select(np.flatnonzero(counts))
