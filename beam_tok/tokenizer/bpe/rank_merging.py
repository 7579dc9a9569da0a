"""Merges a word's symbols in order of rank, with a heap. This is exact for any list of merges, however it was made."""

from typing import NamedTuple

import numpy as np

from beam_tok.jit.intrinsics import i64, ix
from beam_tok.jit.kernels import inlined, kernel
from beam_tok.tables.pair_map import MISSING, PairMap, get, pair_key


class Links(NamedTuple):
    """Room for one word. Each symbol knows its neighbours' places, and `heap` holds rank << 32 | place."""

    before: np.ndarray
    after: np.ndarray
    heap: np.ndarray


def new_links(size: int) -> Links:
    return Links(np.empty(size + 1, np.int32), np.empty(size + 1, np.int32), np.empty(3 * size + 1, np.int64))


@kernel
def merge_by_rank(symbols: np.ndarray, length: int, ranks: PairMap, made: np.ndarray, links: Links) -> tuple[int, int]:
    """Merge `symbols[:length]` in place. The pair of rank `r` becomes `made[r]`, and the leftmost of equals goes first.

    Return how many symbols are left, and the rank of the last merge, which is MISSING if there was none.
    """
    before, after, heap = links
    size, last_rank = 0, MISSING
    for at in range(length):
        before[ix(at)], after[ix(at)] = at - 1, at + 1
    for at in range(length - 1):
        size = _push(heap, size, get(ranks, pair_key(symbols[ix(at)], symbols[ix(at + 1)])), at)
    while size:
        rank, at = heap[0] >> 32, heap[0] & 0xFFFFFFFF
        size = _pop(heap, size)
        right = i64(after[ix(at)])
        # An entry is out of date if either of its symbols has been merged since it was made.
        if right >= length or get(ranks, pair_key(symbols[ix(at)], symbols[ix(right)])) != rank:
            continue
        symbols[ix(at)], last_rank = made[ix(rank)], rank
        left, following = i64(before[ix(at)]), i64(after[ix(right)])
        after[ix(at)], before[ix(following)], after[ix(right)] = following, at, length
        if left >= 0:
            size = _push(heap, size, get(ranks, pair_key(symbols[ix(left)], symbols[ix(at)])), left)
        if following < length:
            size = _push(heap, size, get(ranks, pair_key(symbols[ix(at)], symbols[ix(following)])), at)
    count = at = 0
    while at < length:
        symbols[ix(count)] = symbols[ix(at)]
        count, at = count + 1, i64(after[ix(at)])
    return count, last_rank


@inlined
def _push(heap: np.ndarray, size: int, rank: int, place: int) -> int:
    if rank == MISSING:
        return size
    entry, at = rank << 32 | place, size
    while at and heap[ix((at - 1) >> 1)] > entry:
        heap[ix(at)] = heap[ix((at - 1) >> 1)]
        at = (at - 1) >> 1
    heap[ix(at)] = entry
    return size + 1


@inlined
def _pop(heap: np.ndarray, size: int) -> int:
    size -= 1
    entry, at = heap[ix(size)], 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and heap[ix(child + 1)] < heap[ix(child)]:
            child += 1
        if heap[ix(child)] >= entry:
            break
        heap[ix(at)], at = heap[ix(child)], child
    heap[ix(at)] = entry
    return size
