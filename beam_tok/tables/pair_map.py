"""A hash table that maps a pair of ids to an integer. The ids are non-negative, fit 32 bits, and are not both zero."""

import numpy as np

from beam_tok.jit.intrinsics import i64, ix, mix, prefetch
from beam_tok.jit.kernels import inlined, kernel

MISSING = -1


PairMap = np.ndarray  # Each slot is two int64s: a key and its value. A key of 0 marks an empty slot.


def pair_map(keys: np.ndarray, *, room: int, first_value: int = 0) -> PairMap:
    """Build a table that maps `keys[i]` to `first_value + i`. It is at most half full when it holds `room` keys."""
    slots = 1 << (2 * room + 1).bit_length()
    table = np.zeros(2 * slots, np.int64)
    _fill(table, keys, first_value)
    return table


def pair_keys(pairs: np.ndarray) -> np.ndarray:
    """The `pair_key` of each row. The keys sort in the same order as the (left, right) pairs."""
    return pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]


@inlined
def pair_key(left: int, right: int) -> int:
    return i64(left) << 32 | right


@inlined
def get(table: PairMap, key: int) -> int:
    slot = _slot_of(table, key)
    return table[ix(slot + 1)] if table[ix(slot)] else MISSING


@inlined
def prefetch_pair(table: PairMap, key: int) -> None:
    prefetch(table, _home_of(table, key))


@inlined
def put(table: PairMap, key: int, value: int) -> None:
    slot = _slot_of(table, key)
    table[slot], table[slot + 1] = key, value


@inlined
def _slot_of(table: PairMap, key: int) -> int:
    slot = _home_of(table, key)
    while (table[ix(slot)] != key) & (table[ix(slot)] != 0):
        slot = (slot + 2) & len(table) - 2
    return slot


@inlined
def _home_of(table: PairMap, key: int) -> int:
    """The first slot to try for a key."""
    return mix(key, 0x61C8864680B583EB) & len(table) - 2


@kernel
def _fill(table: PairMap, keys: np.ndarray, first_value: int) -> None:
    for row in range(len(keys)):
        put(table, keys[row], first_value + row)
