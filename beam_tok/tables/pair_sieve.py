"""A Bloom filter of pairs, with one hash.

It fits in the CPU's cache, and is never wrong when it says a pair is absent.
"""

import numpy as np

from beam_tok.jit.intrinsics import i64, ix
from beam_tok.jit.kernels import inlined, kernel


def sieve_of(lefts: np.ndarray, rights: np.ndarray) -> np.ndarray:
    sieve = np.zeros(1 << (len(lefts) // 2).bit_length(), np.int64)  # There are at least 32 bits for each pair.
    _fill_sieve(sieve, lefts, rights)
    return sieve


@inlined
def may_hold(sieve: np.ndarray, left: int, right: int) -> bool:
    bit = _bit_of(sieve, left, right)
    return sieve[ix(bit >> 6)] >> (bit & 63) & 1 != 0


@inlined
def _bit_of(sieve: np.ndarray, left: int, right: int) -> int:
    return (i64(left) * 0x61C8864680B583EB + i64(right) * 0x2D358DCCAA6C78A5) >> 32 & 64 * len(sieve) - 1


@kernel
def _fill_sieve(sieve: np.ndarray, lefts: np.ndarray, rights: np.ndarray) -> None:
    for pair in range(len(lefts)):
        bit = _bit_of(sieve, lefts[pair], rights[pair])
        sieve[bit >> 6] |= 1 << (bit & 63)
