"""What every object store provides."""

from collections.abc import Iterator
from typing import IO, NamedTuple, Protocol

from beam_tok.errors import BeamTokError


class File(NamedTuple):
    path: str
    size: int
    changed: float  # This is the time of the last change, in seconds since the epoch.
    version: str = ""  # This is an object's ETag or generation, if its store has those.

    @property
    def stamp(self) -> float | str:
        """A value that changes whenever the file does. An object's time will not do, as stores round it unevenly."""
        return self.version or self.changed


class ChangedWhileRead(BeamTokError):
    def __init__(self, message: str = "it changed while it was being read; run again once it is complete") -> None:
        super().__init__(message)


class Store(Protocol):
    """Threads share a store. Each call has already been retried by the time that it raises an error."""

    def status_of(self, error: Exception) -> int | None:
        """The HTTP status that one of the client's errors reports."""

    def describe(self, path: str) -> File | None: ...

    def files(self, folder: str, *, deep: bool, most: int | None = None) -> Iterator[File]:
        """The objects below a folder. With `most`, the rest need not be listed."""

    def get(self, path: str) -> bytes: ...

    def get_range(self, file: File, start: int, stop: int) -> bytes:
        """Bytes of exactly this version of the object. Raises ChangedWhileRead if it has been replaced."""

    def put(self, path: str, data: IO[bytes], size: int, *, replace: bool) -> str | None:
        """Upload an object, and return its version if that is known. Return None if one was there, and was left."""

    def copy(self, source: str, target: str) -> None: ...

    def delete(self, paths: list[str]) -> None:
        """Delete those of the objects that exist. They are all in one bucket."""


def bucket_and_key(path: str) -> tuple[str, str]:
    bucket, _, key = path.partition("://")[2].partition("/")
    return bucket, key
