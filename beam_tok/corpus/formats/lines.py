"""Reads a stream as blocks of whole lines, in bounded memory."""

import codecs
import io
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from beam_tok.corpus.batch import RAW_KEPT, too_large
from beam_tok.corpus.shards import Slice
from beam_tok.errors import BeamTokError
from beam_tok.jit.intrinsics import bytes_equal, ix, lowest_bit
from beam_tok.jit.kernels import kernel
from beam_tok.options import ReadOptions
from beam_tok.text.texts import BATCH_SIZE, PADDING
from beam_tok.text.utf8 import BLOCK, bits_before

_LONGEST_SKIP = 1 << 30  # If a line runs this far past the size limit, the file is not made of lines at all.
LINE_END = 2  # A line ending adds at most this many bytes to a record.
_MOST_LINES = 1 << 16  # A block has at most this many lines, because each bad line becomes a Python object.
_LOOK_AHEAD = 4096
_LINE_FEED, _RETURN = b"\n\r"
# In UTF-16, these are the high bytes of the scripts from Latin to Arabic, and of Thai.
_SCRIPT_BYTES = bytes([*range(0x07), 0x0E])
_WIDE_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}


class Lines(NamedTuple):
    """A block of lines. Line `i`, with its line ending, is `data[edges[i]:edges[i + 1]]`.

    The buffer is reused, so a block is valid only until the next one is read. `data` is padded, and has a line feed
    after the last line even if the file does not.
    """

    data: np.ndarray
    edges: np.ndarray  # The edges are int32.
    offset: int  # This is the position of `data[0]` in the stream.

    @property
    def number(self) -> int:
        return len(self.edges) - 1

    @property
    def size(self) -> int:
        return int(self.edges[-1] - self.edges[0])

    @property
    def positions(self) -> np.ndarray:
        return self.edges[:-1].astype(np.int64) + self.offset

    def part(self, first: int, last: int) -> Lines:
        return self._replace(edges=self.edges[first : last + 1])

    def to_arrow(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self.edges), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.binary(), self.number, buffers)


class LongLine(NamedTuple):
    """A line that is over the size limit. Only its first bytes are kept."""

    position: int
    head: bytes


def lines_of(
    file: BinaryIO, piece: Slice, options: ReadOptions, *, returns_end_lines: bool = False
) -> Iterator[Lines | LongLine]:
    """The slice's lines, in UTF-8. A line feed ends a line, and with `returns_end_lines` so does a lone CR."""
    stream: Any = file if options.encoding == "utf-8" else _Transcoded(file, options.encoding)
    stream = _ReturnsAsLineFeeds(stream) if returns_end_lines else stream
    stop = piece.stop if piece.number < piece.of - 1 else None
    return _read_lines(stream, piece.start, stop, int(options.max_record_size))


def text_of(file: Any, options: ReadOptions) -> io.TextIOWrapper:
    """The file as text, with no byte order mark and with its line endings as they are.

    Each byte that is not valid in the character encoding becomes a surrogate, so only its own record is rejected.
    """
    buffered = io.BufferedReader(file, 1 << 16)
    if options.encoding == "utf-8":
        _refuse_other_text(buffered.peek(), has_line_feed=True)
    encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
    return io.TextIOWrapper(buffered, encoding, "surrogateescape", newline="")


class _ReturnsAsLineFeeds:
    """Turns each carriage return that is not part of a CRLF into a line feed, so that byte offsets do not change."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._ahead = stream, b""

    def seek(self, offset: int) -> None:
        self._stream.seek(offset)

    def readinto(self, buffer: memoryview) -> int:
        size = min(len(self._ahead), len(buffer))
        buffer[:size], self._ahead = self._ahead[:size], self._ahead[size:]
        size = size or self._stream.readinto(buffer)
        # What a final carriage return means depends on the bytes after it.
        while size and buffer[size - 1] == _RETURN and not self._ahead.lstrip(b"\r") and len(self._ahead) < _LOOK_AHEAD:
            more = bytearray(_LOOK_AHEAD)
            if not (read := self._stream.readinto(memoryview(more))):
                break
            self._ahead += more[:read]
        _replace_lone_returns(np.asarray(buffer), size, self._ahead.lstrip(b"\r").startswith(b"\n"))
        return size


@kernel
def _replace_lone_returns(data: np.ndarray, size: int, line_feed_follows: bool) -> None:
    """Replace each carriage return with a line feed, unless it is in a run of them that ends in a line feed.

    CR CR LF counts as one line ending, because that is what converting a file to CRLF twice produces.
    """
    done = 0
    for block in range(0, size, BLOCK):
        returns = bytes_equal(data, block, _RETURN) & bits_before(block, size)
        while returns:
            start = end = max(done, block + lowest_bit(returns))
            returns &= returns - 1
            while end < size and data[ix(end)] == _RETURN:
                end += 1
            if not (data[ix(end)] == _LINE_FEED if end < size else line_feed_follows):
                for at in range(start, end):
                    data[ix(at)] = _LINE_FEED
            done = end


class _Transcoded(io.RawIOBase):
    """Converts a stream from another character encoding to UTF-8.

    Bytes that are invalid in that character encoding come out as invalid UTF-8, so only their records are rejected.
    """

    def __init__(self, stream: BinaryIO, encoding: str) -> None:
        self._text = io.TextIOWrapper(stream, encoding, "surrogateescape", newline="")

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._text.read(len(buffer) // 4).encode("utf-8", "surrogatepass")
        buffer[: len(data)] = data
        return len(data)


def _read_lines(stream: BinaryIO, start: int, stop: int | None, limit: int) -> Iterator[Lines | LongLine]:
    """Yield the lines whose first byte is at or after `start`, and before `stop`."""
    offset = max(start - 1, 0)  # The byte before `start` shows whether a line begins at `start`.
    if offset:
        stream.seek(offset)
    skipping, skipped = start > 0, 0
    data, held = np.empty(2 * BATCH_SIZE + PADDING, np.uint8), 0
    found = np.empty(BATCH_SIZE, np.int32)
    while stop is None or offset < stop:
        if held + BATCH_SIZE + PADDING > len(data):
            data, smaller = np.empty(min(4 * held, limit + LINE_END) + 2 * BATCH_SIZE + PADDING, np.uint8), data
            data[:held] = smaller[:held]
            del smaller
        size = held + stream.readinto(data[held : held + BATCH_SIZE].data)  # type: ignore[attr-defined]
        data[size] = ord("\n")
        ends = found[: _find_line_ends(data, held, size, found)]
        if not (start or offset or held):
            _refuse_other_text(data[: min(size, 1 << 16)].tobytes(), has_line_feed=len(ends) > 0)
        at_end = size == held
        edges = np.concatenate(([] if skipping else [0], ends, [size] if at_end and held else [])).astype(np.int32)
        if len(edges) > 1:
            owned = len(edges) if stop is None else int(np.searchsorted(edges, min(stop - offset, size)))
            yield from _set_long_lines_apart(Lines(data, edges[: owned + 1], offset), limit)
        if at_end:
            return

        if len(edges) == 0:
            done, skipped = size, skipped + size
            if skipped > _LONGEST_SKIP:
                raise BeamTokError(f"it has a line of over 1 GB, far {too_large(limit)}")
        else:
            done, skipping, skipped = int(edges[-1]), False, 0
            if size - done > limit + LINE_END and (stop is None or offset + done < stop):
                yield LongLine(offset + done, data[done : min(size, done + RAW_KEPT)].tobytes())
                done, skipping = size, True
        if done:
            data[: size - done] = data[done:size]
        held, offset = size - done, offset + done


@kernel
def _find_line_ends(data: np.ndarray, start: int, end: int, ends: np.ndarray) -> int:
    found = 0
    for block in range(start, end, BLOCK):
        feeds = bytes_equal(data, block, 0x0A) & bits_before(block, end)
        while feeds:
            ends[ix(found)] = block + lowest_bit(feeds) + 1
            feeds &= feeds - 1
            found += 1
    return found


def _set_long_lines_apart(lines: Lines, limit: int) -> Iterator[Lines | LongLine]:
    first = 0
    for line in [*np.flatnonzero(np.diff(lines.edges) > limit + LINE_END).tolist(), lines.number]:
        for start in range(first, line, _MOST_LINES):
            yield lines.part(start, min(start + _MOST_LINES, line))
        if line < lines.number:
            start, end = lines.edges[line : line + 2].tolist()
            yield LongLine(lines.offset + start, lines.data[start : min(end, start + RAW_KEPT)].tobytes())
        first = line + 1


def _refuse_other_text(head: bytes, *, has_line_feed: bool) -> None:
    """Refuse a file that looks like UTF-16 or UTF-32, or whose lines end in a carriage return alone.

    In many scripts, UTF-16 text is also valid UTF-8, so without this check it would be read as nonsense.
    """
    wide = next((name for mark, name in _WIDE_MARKS.items() if head.startswith(mark)), None)
    for name, half in (("utf-16-le", head[1:4096:2]), ("utf-16-be", head[0:4096:2])):
        if (
            not wide
            and len(half) >= 4
            and len(half.translate(None, _SCRIPT_BYTES)) < 0.1 * len(half)
            and any(head[:4096])
        ):
            wide = name
    if wide:
        raise BeamTokError(f"it looks like {wide.upper()}, not UTF-8: pass `encoding` {wide}")
    if not has_line_feed and b"\r" in head[:-1]:
        raise BeamTokError("its lines end in a carriage return alone: save it with LF or CRLF line endings")
