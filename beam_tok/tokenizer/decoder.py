"""Spells ids out as text."""

from array import array

import numpy as np

from beam_tok.jit.intrinsics import copy_bytes, i64, ix, load_eight
from beam_tok.jit.kernels import brief_kernel, typed_for
from beam_tok.text.texts import Texts
from beam_tok.tokenizer.model import Decoder

_BURST = 32  # This many bytes are copied at a time, needed or not, to spare a branch on the token's size.


def table_decoder(spellings: Texts, *, strip_first_space: bool = False) -> Decoder:
    """`spellings` holds the bytes of each id."""
    # A kernel is handed one `bytes` much faster than two arrays. This one has the offsets, and then what they point to.
    offsets = spellings.offsets + np.uint32(spellings.offsets.nbytes)
    table = offsets.tobytes() + spellings.data[: spellings.size].tobytes() + bytes(_BURST)
    spell = typed_for(_spell, table, array("I"), bytearray())

    def decode(ids: array[int]) -> str:
        size = spell(table, ids, text := bytearray(room := 16 * len(ids) + 2 * _BURST))
        if size + _BURST > room:
            spell(table, ids, text := bytearray(size + _BURST))
        elif size < 0:
            raise OverflowError
        return text[strip_first_space and text[0] == 0x20 : size].decode("utf-8", "replace")

    return decode


@brief_kernel
def _spell(table: bytes, ids: array[int], text: bytearray) -> int:
    """Write as much of the text as there is room for. Return its whole size, or -1 if an id is out of range."""
    size, tokens = 0, (load_eight(table, 0) & 0xFFFFFFFF) // 4 - 1
    for index in range(len(ids)):
        token = i64(ids[ix(index)])
        if token >= tokens:
            return -1
        edges = load_eight(table, 4 * token)
        start = edges & 0xFFFFFFFF
        length = (edges >> 32) - start
        if size + length + _BURST <= len(text):
            copy_bytes(text, size, table, start, _BURST)
            if length > _BURST:
                copy_bytes(text, size, table, start, length)
        size += length
    return size
