"""The pairs that may yet be merged: their counts, where they occur, and a heap to find the best.

A pair first occurs when its newer token is made, so its list of positions is written once and its
count only falls from then on. That lets the heap be lazy: an entry is corrected when it surfaces.
"""

from typing import NamedTuple

import numpy as np

from beam_tok.jit.intrinsics import ix
from beam_tok.jit.kernels import inlined, kernel
from beam_tok.tables.pair_map import MISSING, PairMap, get, pair_map, prefetch_pair, put

PAIRS, HEAPED, LISTED, FLOOR, SPARE_START, SPARE_END = range(6)


class PairQueue(NamedTuple):
    numbers: PairMap  # This maps a pair's key to its number, which is the index into the next four arrays.
    keys: np.ndarray
    counts: np.ndarray
    list_starts: np.ndarray  # Pair n occurs at `positions[list_starts[n]:list_ends[n]]`, in ascending order.
    list_ends: np.ndarray
    # These are uint32 cell indexes. Some are stale, because a later merge has changed those cells.
    positions: np.ndarray
    heap: np.ndarray  # The heap holds pair numbers.
    heap_counts: np.ndarray  # This is each heap entry's count when it was placed. The true count may be lower by now.
    # `state[PAIRS]`, `state[HEAPED]` and `state[LISTED]` are the numbers of pairs, heap entries and positions in use. A
    # pair whose count is below `state[FLOOR]` is not added. The positions from `state[SPARE_START]` to
    # `state[SPARE_END]` held the list of the pair that was merged last, and new lists may use them again.
    state: np.ndarray


def new_queue(keys: np.ndarray, counts: np.ndarray, positions: np.ndarray, *, floor: int, room: int) -> PairQueue:
    """A queue of these pairs, with empty position lists and `room` for more."""
    size = len(keys) + room
    all_keys, all_counts, list_starts, list_ends, heap, heap_counts = np.zeros((6, size), np.int64)
    numbers, state = pair_map(keys[:0], room=size), np.array([0, 0, 0, floor, 0, 0], np.int64)
    queue = PairQueue(numbers, all_keys, all_counts, list_starts, list_ends, positions, heap, heap_counts, state)
    _add_each(queue, keys, counts)
    return queue


def raised_floor(counts: np.ndarray, floor: int, keep: int) -> int:
    """The count of the `keep`th commonest pair, if that is above `floor`."""
    return floor if len(counts) <= keep else max(floor, int(np.partition(counts, -keep)[-keep]))


def pruned(queue: PairQueue, *, keep: int, room: int) -> PairQueue:
    """Forget all but about the `keep` commonest pairs."""
    counts = queue.counts[: queue.state[PAIRS]]
    floor = raised_floor(counts, int(queue.state[FLOOR]), keep)
    kept = np.flatnonzero(counts >= floor)
    smaller = new_queue(queue.keys[kept], counts[kept], queue.positions, floor=floor, room=room)
    smaller.list_starts[: len(kept)] = queue.list_starts[kept]
    smaller.list_ends[: len(kept)] = queue.list_ends[kept]
    smaller.state[LISTED] = queue.state[LISTED]
    return smaller


@kernel
def _add_each(queue: PairQueue, keys: np.ndarray, counts: np.ndarray) -> None:
    for pair in range(len(keys)):
        prefetch_pair(queue.numbers, keys[min(pair + 16, len(keys) - 1)])
        add_pair(queue, keys[pair], counts[pair], 0)


@inlined
def add_pair(queue: PairQueue, key: int, count: int, occurrences: int) -> int:
    """Add a pair with an empty list that has room for `occurrences`, and return its number."""
    pair = queue.state[PAIRS]
    queue.keys[pair], queue.counts[pair] = key, count
    free = SPARE_START if queue.state[SPARE_START] + occurrences <= queue.state[SPARE_END] else LISTED
    queue.list_starts[pair] = queue.list_ends[pair] = queue.state[free]
    queue.state[free] += occurrences
    put(queue.numbers, key, pair)
    at = queue.state[HEAPED]
    while at and _beats(queue, count, pair, (at - 1) >> 1):
        parent = (at - 1) >> 1
        queue.heap[at], queue.heap_counts[at] = queue.heap[parent], queue.heap_counts[parent]
        at = parent
    queue.heap[at], queue.heap_counts[at] = pair, count
    queue.state[PAIRS] += 1
    queue.state[HEAPED] += 1
    return pair


@inlined
def release_list(queue: PairQueue, pair: int) -> None:
    """Let new lists overwrite this pair's. Its memory is in the cache by now, and fresh memory is slow to touch."""
    queue.state[SPARE_START], queue.state[SPARE_END] = queue.list_starts[pair], queue.list_ends[pair]


@inlined
def add_position(queue: PairQueue, pair: int, position: int) -> None:
    if pair != MISSING:
        queue.positions[ix(queue.list_ends[ix(pair)])] = position
        queue.list_ends[ix(pair)] += 1


@inlined
def lower_count(queue: PairQueue, key: int, amount: int) -> None:
    pair = get(queue.numbers, key)
    if pair != MISSING:
        queue.counts[ix(pair)] -= amount


@inlined
def best_pair(queue: PairQueue) -> int:
    """The pair with the highest count, or MISSING if no count reaches the floor. The lowest key wins a tie."""
    while queue.state[HEAPED]:
        pair = queue.heap[0]
        count = queue.counts[pair]
        if count == queue.heap_counts[0]:
            return pair
        if count < queue.state[FLOOR]:
            queue.state[HEAPED] -= 1
            pair, count = queue.heap[queue.state[HEAPED]], queue.heap_counts[queue.state[HEAPED]]
        _replace_top(queue, count, pair)
    return MISSING


@inlined
def _replace_top(queue: PairQueue, count: int, pair: int) -> None:
    at, size = 0, queue.state[HEAPED]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _beats(queue, queue.heap_counts[child + 1], queue.heap[child + 1], child):
            child += 1
        if _beats(queue, count, pair, child):
            break
        queue.heap[at], queue.heap_counts[at] = queue.heap[child], queue.heap_counts[child]
        at = child
    queue.heap[at], queue.heap_counts[at] = pair, count


@inlined
def _beats(queue: PairQueue, count: int, pair: int, entry: int) -> bool:
    rival = queue.heap_counts[ix(entry)]
    return count > rival or (count == rival and queue.keys[ix(pair)] < queue.keys[ix(queue.heap[ix(entry)])])
