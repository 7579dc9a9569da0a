"""Spells ids out as text."""

from array import array

from beam_tok.jit.intrinsics import copy_bytes, i64
from beam_tok.jit.kernels import kernel, typed_for
from beam_tok.text.texts import Texts

_BURST = 32  # This many bytes are copied at a time, needed or not, to spare a branch on the token's size.


class TableDecoder:
    def __init__(self, spellings: Texts, *, strip_first_space: bool = False) -> None:
        """`spellings` holds the bytes of each id."""
        self._spellings, self._strip_first_space = spellings, strip_first_space
        self._spell = typed_for(_spell, self._spellings, array("I"), bytearray())

    def decode(self, ids: "array[int]") -> str:
        """Raises OverflowError for an id beyond the vocabulary."""
        text = bytearray(room := 16 * len(ids) + 2 * _BURST)
        size = self._spell(self._spellings, ids, text)
        if size + _BURST > room:
            self._spell(self._spellings, ids, text := bytearray(size + _BURST))
        elif size < 0:
            raise OverflowError
        return text[self._strip_first_space and text[0] == 0x20 : size].decode("utf-8", "replace")


@kernel
def _spell(spellings: Texts, ids: "array[int]", text: bytearray) -> int:
    """Write as much of the text as there is room for. Return its whole size, or -1 if an id is out of range."""
    size = 0
    for index in range(len(ids)):
        token = i64(ids[index])
        if token >= len(spellings.offsets) - 1:
            return -1
        start = i64(spellings.offsets[token])
        length = spellings.offsets[token + 1] - start
        if size + length + _BURST <= len(text):
            copy_bytes(text, size, spellings.data, start, _BURST)
            if length > _BURST:
                copy_bytes(text, size, spellings.data, start, length)
        size += length
    return size
