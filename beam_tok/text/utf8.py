"""Reading characters out of valid UTF-8, with no branch on their length."""

import numpy as np

from beam_tok.jit.intrinsics import bytes_at_least, bytes_equal, count_bits, i64, ix, load_eight
from beam_tok.jit.kernels import inlined, kernel
from beam_tok.text.texts import Texts

BLOCK = 64  # Kernels examine this many bytes at once, and keep a bit for each of them in an int64.
CODE_POINTS = 0x110000

# These tables are indexed by a character's first byte. They give its length, the bits of the code point that this byte
# holds, and the shift that `code_point` needs.
_LENGTH = np.repeat(np.array([1, 2, 3, 4], np.uint8), [0xC0, 0x20, 0x10, 0x10])
_PAYLOAD = (np.arange(256) & np.array([0, 0x7F, 0x1F, 0x0F, 0x07])[_LENGTH]).astype(np.int32) << 18
_SPARE_BITS = (24 - 6 * _LENGTH).astype(np.uint8)


@inlined
def char_length(data: np.ndarray, at: int) -> int:
    return i64(_LENGTH[data[ix(at)]])


@inlined
def code_point(data: np.ndarray, at: int) -> int:
    """Decode as if the character had four bytes, then shift away those that it lacks."""
    raw = load_eight(data, at)
    first = raw & 0xFF
    bits = _PAYLOAD[first] | (raw << 4 & 0x3F000) | (raw >> 10 & 0xFC0) | (raw >> 24 & 0x3F)
    return bits >> _SPARE_BITS[first]


@inlined
def multibyte_starts(data: np.ndarray, block: int, end: int) -> int:
    """A bit for each byte of the block, before `end`, that starts a character beyond ASCII."""
    return bytes_at_least(data, block, 0xC0) & bits_before(block, end)


@inlined
def is_ascii(data: np.ndarray, block: int, end: int) -> bool:
    return bytes_at_least(data, block, 0x80) & bits_before(block, end) == 0


@inlined
def char_starts(data: np.ndarray, block: int, end: int) -> int:
    """A bit for each byte of the block, before `end`, that starts a character."""
    return (~bytes_at_least(data, block, 0x80) | bytes_at_least(data, block, 0xC0)) & bits_before(block, end)


@inlined
def is_valid(data: np.ndarray, start: int, end: int) -> bool:
    """Whether `data[start:end]` is valid UTF-8. This is the only function here that accepts arbitrary bytes."""
    faults = owed = 0  # `owed` marks the bytes of the next block that must continue a character.
    for block in range(start, end + 1, BLOCK):
        inside = bits_before(block, end)
        high = bytes_at_least(data, block, 0x80) & inside
        if high | owed:
            # `two`, `three` and `four` mark the first bytes of characters that have at least that many bytes.
            two = bytes_at_least(data, block, 0xC0) & inside
            three = bytes_at_least(data, block, 0xE0) & inside
            four = bytes_at_least(data, block, 0xF0) & inside
            faults |= (two << 1 | three << 2 | four << 3 | owed) ^ (high & ~two)
            owed = (two >> 63 & 1) | (three >> 62 & 3) | (four >> 61 & 7)
            then_90, then_a0 = bytes_at_least(data, block + 1, 0x90), bytes_at_least(data, block + 1, 0xA0)
            too_long = (two & ~bytes_at_least(data, block, 0xC2)) | (bytes_equal(data, block, 0xE0) & ~then_a0)
            too_long |= bytes_equal(data, block, 0xF0) & ~then_90
            too_high = (bytes_equal(data, block, 0xF4) & then_90) | bytes_at_least(data, block, 0xF5)
            # The last test finds surrogates, which start with 0xED and then a byte of 0xA0 or more.
            faults |= (too_long | too_high | (bytes_equal(data, block, 0xED) & then_a0)) & inside
    return faults == 0


@inlined
def bits_before(block: int, end: int) -> int:
    """A bit for each byte of the block that lies before `end`."""
    return -1 if end - block >= BLOCK else ~(-1 << (end - block))


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def count_chars(texts: Texts) -> np.ndarray:
    counts = np.zeros(texts.number, np.int32)
    _count_chars(texts, counts)
    return counts


@kernel
def _count_chars(texts: Texts, counts: np.ndarray) -> None:
    for text in range(len(counts)):
        end = i64(texts.offsets[text + 1])
        for block in range(i64(texts.offsets[text]), end, BLOCK):
            counts[text] += count_bits(char_starts(texts.data, block, end))
