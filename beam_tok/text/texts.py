"""Many byte strings in one buffer: the form in which records, words and clusters reach kernels."""

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from beam_tok.errors import BeamTokError
from beam_tok.jit.intrinsics import copy_bytes, i64
from beam_tok.jit.kernels import kernel

if TYPE_CHECKING:
    import pyarrow as pa

PADDING = 128  # Kernels load whole blocks, so this many readable bytes follow the last text.
# A batch of this many bytes is large enough to hide Python's overhead, and small enough to stay in the CPU's cache.
BATCH_SIZE = 4 << 20
_MAX_BYTES = 2**31 - 1


class Spans(NamedTuple):
    """Span `i` is `data[starts[i]:ends[i]]`. Spans may overlap or leave gaps."""

    data: np.ndarray  # This is a uint8 array that ends in PADDING spare bytes.
    starts: np.ndarray  # The starts and the ends are both uint32.
    ends: np.ndarray  # uint32

    def gather(self) -> Texts:
        """Copy the spans end to end."""
        offsets = offsets_of(self.ends - self.starts)
        data = np.empty(int(offsets[-1]) + PADDING, np.uint8)
        _gather(self, data)
        return Texts(data, offsets)


class Texts(NamedTuple):
    """Text `i` is `data[offsets[i]:offsets[i + 1]]`."""

    data: np.ndarray  # This is a uint8 array that ends in PADDING spare bytes.
    offsets: np.ndarray  # The offsets are uint32, and there is one more of them than there are texts.

    @staticmethod
    def from_string(text: str) -> Texts:
        data = bytearray(utf8(text))
        check_size(len(data))
        offsets = np.array((0, len(data)), np.uint32)
        data += bytes(PADDING)
        return Texts(np.frombuffer(data, np.uint8), offsets)

    @staticmethod
    def from_bytes(texts: list[bytes]) -> Texts:
        offsets = offsets_of(np.fromiter(map(len, texts), np.int64, len(texts)))
        return Texts(np.frombuffer(bytearray().join([*texts, bytes(PADDING)]), np.uint8), offsets)

    @staticmethod
    def from_arrow(array: pa.Array) -> Texts:
        """Wrap a `string` or `binary` array that has no nulls.

        Its bytes are copied unless they are padded and writable.
        """
        _, offset_buffer, data_buffer = array.buffers()
        offsets = np.frombuffer(offset_buffer, np.uint32, len(array) + 1, 4 * array.offset)
        size = int(offsets[-1] - offsets[0])
        data = np.frombuffer(data_buffer or b"", np.uint8, offset=int(offsets[0]))
        # A read-only array is another type to Numba, which would compile each kernel again for it.
        if len(data) < size + PADDING or not data.flags.writeable:
            data = np.concatenate((data[:size], np.zeros(PADDING, np.uint8)))
        return Texts(data, offsets - offsets[0])

    def select(self, rows: np.ndarray) -> Texts:
        return Spans(self.data, self.offsets[rows], self.offsets[rows + 1]).gather()

    def head(self, size: int) -> Texts:
        """The texts cut off after at most `size` bytes in all. The cut never splits a character."""
        if size >= self.size:
            return self
        while self.data[size] & 0xC0 == 0x80:
            size -= 1
        return Texts(self.data, np.append(self.offsets[self.offsets < size], np.uint32(size)))

    def to_arrow(self) -> pa.Array:
        import pyarrow as pa

        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.string(), self.number, buffers)

    def joined(self) -> str:
        return str(self.data[: self.size].data, "utf-8", "replace")

    def to_strings(self) -> list[str]:
        data, edges = self.data.tobytes(), self.offsets.tolist()
        return [data[start:end].decode() for start, end in pairwise(edges)]

    @property
    def number(self) -> int:
        return len(self.offsets) - 1

    @property
    def size(self) -> int:
        return int(self.offsets[-1])

    @property
    def spans(self) -> Spans:
        return Spans(self.data, self.offsets[:-1], self.offsets[1:])


def utf8(text: str) -> bytes:
    try:
        return str.encode(text)
    except UnicodeEncodeError as error:
        raise BeamTokError(f"the text has a lone surrogate at position {error.start}") from None
    except TypeError:
        raise TypeError(f"expected a str, not {type(text).__name__}") from None


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Turn lengths into offsets. For example, [2, 0, 3] gives [0, 2, 2, 5]."""
    check_size(int(lengths.sum(dtype=np.int64)))
    offsets = np.zeros(len(lengths) + 1, np.uint32)
    np.cumsum(lengths, dtype=np.uint32, out=offsets[1:])
    return offsets


def check_size(size: int) -> int:
    if size > _MAX_BYTES:
        raise BeamTokError("a text of over 2 GB is too long: split it into records")
    return size


@kernel
def _gather(spans: Spans, target: np.ndarray) -> None:
    at = 0
    for span in range(len(spans.starts)):
        size = i64(spans.ends[span]) - i64(spans.starts[span])
        copy_bytes(target, at, spans.data, spans.starts[span], size)
        at += size
