"""Prepares a table for merging: all its words in one array, and a list of where each pair occurs."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from beam_tok.jit.intrinsics import i64, ix
from beam_tok.jit.kernels import kernel
from beam_tok.jit.threads import cores, in_threads, share_out
from beam_tok.tables.pair_map import MISSING, PairMap, get, pair_key, pair_map, prefetch_pair
from beam_tok.tables.symbol_table import SYMBOL, lengths_of, symbols_of
from beam_tok.tables.word_table import WordTable
from beam_tok.training.merge_step import Corpus
from beam_tok.training.pair_queue import LISTED, PAIRS, PairQueue

# This is called for each pass, so that the tables need not all be in memory at once. Their order is always the same.
Tables = Callable[[], Iterable[WordTable]]

_LEAST_SHARE = 1 << 16  # Each thread gets at least this many cells.
_MOST_SHARES = 8
_AHEAD = 32  # The map of pairs is too large for the CPU's cache, so a pair's slot is prefetched this many cells early.


def lay_out(words: Tables, *, most_ids: int) -> tuple[Corpus, np.ndarray]:
    """Copy the words into one array of cells, grouped into bands of equal count.

    It takes two passes, and each thread holds one table at a time. The second result is an empty array for the pairs'
    position lists.
    """
    by_table = []
    for table in words():
        counts, bands = np.unique(table.counts, return_inverse=True)
        by_table.append((counts, np.bincount(bands, lengths_of(table) + 1).astype(np.int64)))
    band_counts = np.unique(np.concatenate([counts for counts, _ in by_table]))
    band_sizes = np.zeros(len(band_counts), np.int64)
    for counts, sizes in by_table:
        band_sizes[np.searchsorted(band_counts, counts)] += sizes
    band_ends = 1 + np.cumsum(band_sizes)
    cells = np.zeros(band_ends[-1], np.uint16 if most_ids <= 1 << 16 else np.int32)

    def with_places() -> Iterator[tuple[WordTable, np.ndarray, np.ndarray]]:
        free = band_ends - band_sizes
        for table, (counts, sizes) in zip(words(), by_table, strict=True):
            bands = np.searchsorted(band_counts, counts)
            yield table, counts, free[bands]
            free[bands] += sizes

    def scatter(own: Iterator[tuple[WordTable, np.ndarray, np.ndarray]]) -> None:
        for table, counts, cursors in own:
            _scatter(symbols_of(table), table.words.offsets, np.searchsorted(counts, table.counts), cursors, cells)

    share_out(scatter, with_places(), workers=_shares_for(cells))
    # A replacement lists at most two new positions, and there are fewer replacements than cells.
    return Corpus(cells, band_ends, band_counts), np.empty(3 * len(cells), np.uint32)


def index_positions(cells: np.ndarray, queue: PairQueue) -> None:
    """Write the position list of each pair in a new queue.

    Each thread takes a share of the cells. The first pass counts the pairs in each share, which tells each thread where
    to write. The second pass writes the positions.
    """
    shares, pairs = _shares_for(cells), int(queue.state[PAIRS])
    edges = [(len(cells) - 1) * share // shares for share in range(shares + 1)]
    numbers = pair_map(queue.keys[:pairs], room=pairs)  # This is smaller than the queue's own map, and so faster.

    def size_share(first: int, last: int, sizes: np.ndarray) -> None:
        _list_positions(cells, first, last, numbers, sizes, queue.positions[:0])
        # Fresh memory is slow to touch. In the second pass, all the threads would wait for the same pages.
        queue.positions[first:last] = 0

    def fill_share(first: int, last: int, cursors: np.ndarray) -> None:
        _list_positions(cells, first, last, numbers, cursors, queue.positions)

    sizes = np.zeros((shares, pairs), np.uint32)
    in_threads(size_share, edges, edges[1:], sizes)
    cursors = np.cumsum(sizes.T, dtype=np.uint32).reshape(pairs, shares).T.copy() - sizes
    queue.list_starts[:pairs] = cursors[0]
    in_threads(fill_share, edges, edges[1:], cursors)
    queue.list_ends[:pairs], queue.state[LISTED] = cursors[-1], cursors[-1, -1]


def _shares_for(cells: np.ndarray) -> int:
    return min(cores(), _MOST_SHARES, 1 + len(cells) // _LEAST_SHARE)


@kernel
def _scatter(
    symbols: np.ndarray, offsets: np.ndarray, bands: np.ndarray, cursors: np.ndarray, cells: np.ndarray
) -> None:
    for word in range(len(bands)):
        first, size, to = (
            offsets[word] // SYMBOL,
            i64(offsets[word + 1] - offsets[word]) // SYMBOL,
            cursors[bands[word]],
        )
        for at in range(size):
            cells[ix(to + at)] = symbols[ix(first + at)]
        cursors[bands[word]] += size + 1


@kernel
def _list_positions(
    cells: np.ndarray, first: int, last: int, numbers: PairMap, cursors: np.ndarray, positions: np.ndarray
) -> None:
    """Write each position at its pair's cursor, and advance that. If `positions` is empty, only the cursors change."""
    for at in range(first, last):
        ahead = min(at + _AHEAD, last - 1)
        prefetch_pair(numbers, pair_key(cells[ix(ahead)], cells[ix(ahead + 1)]))
        pair = get(numbers, pair_key(cells[ix(at)], cells[ix(at + 1)]))
        if pair != MISSING:
            if len(positions):
                positions[cursors[ix(pair)]] = at
            cursors[ix(pair)] += 1
