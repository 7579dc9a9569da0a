"""Hashes of a file's unpacked bytes. They let a dataset recognise a file that was moved, compressed or appended to."""

import io
import sys
from collections.abc import Iterable
from typing import Any, BinaryIO

import xxhash

OPENING = 4096  # This many bytes from the start of a file are hashed on their own, for a quick first comparison.
_LONGEST_HEAD = 1024


class Digesting(io.RawIOBase):
    """Hashes the bytes from `start` to `stop` of a stream as they are read, so that they need not be fetched twice."""

    def __init__(self, stream: BinaryIO, start: int = 0, stop: int = sys.maxsize, *, at: int = 0) -> None:
        """`at` is the stream's current position."""
        self._stream, self._hash, self._at = stream, xxhash.xxh3_128(), at
        self._start, self._hashed_to, self._stop = start, start, stop
        self.opening = b""  # This collects the first OPENING bytes that are hashed.

    def readinto(self, buffer: Any) -> int:
        at, size = self._at, self._stream.readinto(buffer)  # type: ignore[attr-defined]
        self._at += size
        if at <= self._hashed_to < (end := min(at + size, self._stop)):
            new = memoryview(buffer)[self._hashed_to - at : end - at]
            self._hash.update(new)
            self.opening += new[: OPENING - len(self.opening)]
            self._hashed_to = end
        return size

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = self._stream.seek(offset, whence)
        return self._at

    def tell(self) -> int:
        return self._at

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._stream.seekable()

    def close(self) -> None:
        """Stay open, because a reader closes its stream before `digest` has read the rest of it."""

    def digest(self) -> tuple[str, int]:
        """Return the hash and the number of bytes hashed. Any bytes that the reader skipped or left are read first."""
        if self._at != self._hashed_to and self._hashed_to < self._stop:
            self.seek(self._hashed_to)
        while self._hashed_to < self._stop and self.read(min(1 << 18, self._stop - self._hashed_to)):
            pass
        return self._hash.hexdigest(), self._hashed_to - self._start


def digest_of_prefix(stream: BinaryIO, length: int, slices: int) -> str:
    """The digest that a file of the stream's first `length` bytes would get, if it were read in this many slices."""
    edges = [length * number // slices for number in range(slices + 1)]
    return combine_digests(Digesting(stream, edges[n], edges[n + 1], at=edges[n]).digest()[0] for n in range(slices))


def combine_digests(digests: Iterable[str]) -> str:
    return xxhash.xxh3_128_hexdigest("".join(digests).encode())


def head_digest(opening: bytes, *, has_lines: bool) -> str:
    """A hash of a file's first line, which stays the same when the file is appended to."""
    head = opening[:_LONGEST_HEAD]
    return xxhash.xxh3_64_hexdigest(head.partition(b"\n")[0] if has_lines else head)


def opening_digest(opening: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(opening)
