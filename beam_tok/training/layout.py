"""Prepares a table for merging: all its words in one array, and a list of where each pair occurs."""

import operator
from collections.abc import Callable, Iterable

import numpy as np

from beam_tok.jit.intrinsics import copy_bytes, i64, ix
from beam_tok.jit.kernels import kernel
from beam_tok.jit.threads import cores, in_threads
from beam_tok.tables.pair_map import MISSING, PairMap, get, pair_key, prefetch_pair
from beam_tok.tables.symbol_table import SYMBOL, lengths_of
from beam_tok.tables.word_table import WordTable
from beam_tok.training.merge_step import Corpus
from beam_tok.training.pair_queue import LISTED, PAIRS, PairQueue

# This is called once for each pass, so that the tables need not all be in memory at once.
Tables = Callable[[], Iterable[WordTable]]

_LEAST_SHARE = 1 << 16  # Each thread gets at least this many cells.
_MOST_SHARES = 8
_GROUP = 256  # This many pairs are looked up together, so that their cache misses overlap.


def lay_out(words: Tables) -> tuple[Corpus, np.ndarray]:
    """Copy the words into one array of cells, grouped into bands of equal count.

    It takes two passes, and holds one table at a time. The second result is an empty array for the pairs' position
    lists.
    """
    band_sizes: dict[int, int] = {}
    for table in words():
        counts, bands = np.unique(table.counts, return_inverse=True)
        for count, size in zip(counts.tolist(), np.bincount(bands, lengths_of(table) + 1).tolist(), strict=True):
            band_sizes[count] = band_sizes.get(count, 0) + int(size)
    band_counts, sizes = np.array(sorted(band_sizes.items()), np.int64).T.copy()
    band_ends = 1 + np.cumsum(sizes)
    cells, cursors = np.zeros(band_ends[-1], np.int32), band_ends - sizes
    # A replacement lists at most two new positions, and there are fewer replacements than cells.
    positions = np.empty(3 * len(cells), np.uint32)

    def scatter() -> None:
        for table in words():
            _scatter(table.words.data, table.words.offsets, np.searchsorted(band_counts, table.counts), cursors, cells)

    # Touching memory for the first time is slow. So while one core copies the words, another touches the part of
    # `positions` that merging usually needs.
    in_threads(operator.call, [scatter, lambda: positions[: 2 * len(cells)].fill(0)])
    return Corpus(cells, band_ends, band_counts), positions


def index_positions(cells: np.ndarray, queue: PairQueue) -> None:
    """Write the position list of each pair in a new queue.

    Each thread takes a share of the cells. The first pass counts the pairs in each share, which tells each thread where
    to write. The second pass writes the positions.
    """
    shares, pairs = min(cores(), _MOST_SHARES, 1 + len(cells) // _LEAST_SHARE), queue.state[PAIRS]
    edges = [(len(cells) - 1) * share // shares for share in range(shares + 1)]
    # The first lists take at most `len(cells)` entries, so the entries after those can serve as scratch space.
    found = queue.positions[len(cells) : 2 * len(cells)].view(np.int32)

    def size_share(first: int, last: int, sizes: np.ndarray) -> None:
        _find_pairs(cells, first, last, queue.numbers, found, sizes)

    def fill_share(first: int, last: int, cursors: np.ndarray) -> None:
        _list_positions(found, first, last, cursors, queue.positions)

    sizes = np.zeros((shares, pairs), np.uint32)
    in_threads(size_share, edges, edges[1:], sizes)
    cursors = np.cumsum(sizes.T, dtype=np.uint32).reshape(pairs, shares).T.copy() - sizes
    queue.list_starts[:pairs] = cursors[0]
    in_threads(fill_share, edges, edges[1:], cursors)
    queue.list_ends[:pairs], queue.state[LISTED] = cursors[-1], cursors[-1, -1]


@kernel
def _scatter(data: np.ndarray, offsets: np.ndarray, bands: np.ndarray, cursors: np.ndarray, cells: np.ndarray) -> None:
    for word in range(len(bands)):
        size = i64(offsets[word + 1]) - i64(offsets[word])
        copy_bytes(cells, cursors[bands[word]], data, offsets[word], size)
        cursors[bands[word]] += size // SYMBOL + 1


@kernel
def _find_pairs(
    cells: np.ndarray, first: int, last: int, numbers: PairMap, found: np.ndarray, sizes: np.ndarray
) -> None:
    """Note the number of the pair at each cell, and count each pair's occurrences."""
    for group in range(first, last, _GROUP):
        for at in range(group, min(group + _GROUP, last)):
            prefetch_pair(numbers, pair_key(cells[ix(at)], cells[ix(at + 1)]))
        for at in range(group, min(group + _GROUP, last)):
            found[ix(at)] = get(numbers, pair_key(cells[ix(at)], cells[ix(at + 1)]))
            if found[ix(at)] != MISSING:
                sizes[ix(found[ix(at)])] += 1


@kernel
def _list_positions(found: np.ndarray, first: int, last: int, cursors: np.ndarray, positions: np.ndarray) -> None:
    for at in range(first, last):
        pair = found[ix(at)]
        if pair != MISSING:
            positions[cursors[ix(pair)]] = at
            cursors[ix(pair)] += 1
