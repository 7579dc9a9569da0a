"""Word tables in which each word is a sequence of int32 token ids, called *symbols*."""

import numpy as np

from beam_tok.jit.intrinsics import ix
from beam_tok.jit.kernels import kernel
from beam_tok.tables.pair_map import MISSING, PairMap, get, pair_key
from beam_tok.tables.word_table import WordTable
from beam_tok.text.texts import PADDING, Spans, Texts

SYMBOL = 4  # A symbol takes this many bytes.
_UNKNOWN = 0  # This symbol stands for a character outside the alphabet, and is never part of a pair.


def with_symbols(table: WordTable, ids: np.ndarray, offsets: np.ndarray) -> WordTable:
    """The table, with each word replaced by its ids."""
    data = np.concatenate((ids.view(np.uint8), np.zeros(PADDING, np.uint8)))
    return table._replace(words=Texts(data, offsets * np.uint32(SYMBOL)))


def symbols_of(table: WordTable) -> np.ndarray:
    return table.words.data[: table.words.size].view(np.int32)


def lengths_of(table: WordTable) -> np.ndarray:
    return np.diff(table.words.offsets).astype(np.int64) // SYMBOL


def list_pairs(table: WordTable) -> tuple[Spans, np.ndarray]:
    """Every pair of adjacent symbols in which neither is <UNK>, and the count of the word that each pair is in."""
    symbols = symbols_of(table)
    starts, weights = np.empty(len(symbols), np.uint32), np.empty(len(symbols), np.int64)
    number = _list_pairs(symbols, table.words.offsets, table.counts, starts, weights)
    return Spans(table.words.data, starts[:number], starts[:number] + np.uint32(2 * SYMBOL)), weights[:number]


def cut(table: WordTable, frequent: PairMap) -> tuple[Spans, np.ndarray]:
    """Cut the words at each pair that is not in `frequent`.

    Return the pieces of two or more symbols, and their counts.
    """
    symbols = symbols_of(table)
    starts, ends = np.empty((2, len(symbols)), np.uint32)
    weights = np.empty(len(symbols), np.int64)
    number = _cut(symbols, table.words.offsets, table.counts, frequent, starts, ends, weights)
    return Spans(table.words.data, starts[:number], ends[:number]), weights[:number]


@kernel
def _list_pairs(
    symbols: np.ndarray, offsets: np.ndarray, counts: np.ndarray, starts: np.ndarray, weights: np.ndarray
) -> int:
    number = 0
    for word in range(len(counts)):
        for at in range(offsets[word] // SYMBOL, offsets[word + 1] // SYMBOL - 1):
            starts[ix(number)], weights[ix(number)] = at * SYMBOL, counts[word]
            number += (symbols[ix(at)] != _UNKNOWN) & (symbols[ix(at + 1)] != _UNKNOWN)
    return number


@kernel
def _cut(
    symbols: np.ndarray,
    offsets: np.ndarray,
    counts: np.ndarray,
    frequent: PairMap,
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
) -> int:
    number = 0
    for word in range(len(counts)):
        start, end = offsets[word] // SYMBOL, offsets[word + 1] // SYMBOL
        for at in range(start + 1, end + 1):
            if at == end or get(frequent, pair_key(symbols[at - 1], symbols[at])) == MISSING:
                starts[number], ends[number], weights[number] = start * SYMBOL, at * SYMBOL, counts[word]
                number += at - start > 1
                start = at
    return number
