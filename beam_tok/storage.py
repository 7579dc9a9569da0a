"""Files by path, on the local disk or on any file system that Beam knows.

Local paths never touch Beam, so that `Tokenizer` works without importing it.
"""

import contextlib
import glob
import json
import os
import re
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from typing import Any, BinaryIO, NamedTuple, TypeVar

import xxhash

from beam_tok.errors import BeamTokError
from beam_tok.private_beam import has_file_system_options

PathLike = str | os.PathLike[str]
Item = TypeVar("Item")
Result = TypeVar("Result")


class File(NamedTuple):
    path: str
    size: int
    changed: float  # This is the time of the last change, in seconds since the epoch.


def is_remote(path: str) -> bool:
    return re.match(r"[a-zA-Z][-a-zA-Z0-9+.]+://", path) is not None


def canonical(path: PathLike) -> str:
    """Normalise a path, so that all the ways to write it give the same string. Local links are resolved."""
    path = os.fspath(path).removeprefix("file://")
    return path.rstrip("/") if is_remote(path) else os.path.realpath(os.path.expanduser(path))


def printable(path: str) -> str:
    """The path as valid Unicode. Bytes that are not UTF-8 are written as backslash escapes."""
    return path.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def name_of(path: str) -> str:
    return os.path.basename(path)


def strip_common_folders(paths: list[str]) -> list[str]:
    """The paths without the leading folders that they all share.

    >>> strip_common_folders(["/data/th/a.txt", "/data/ko/a.txt"])
    ['th/a.txt', 'ko/a.txt']
    """
    parts = [path.rstrip("/").split("/") for path in paths]
    shared = min(
        len(list(takewhile(lambda level: len(set(level)) == 1, zip(*parts, strict=False)))), min(map(len, parts)) - 1
    )
    return ["/".join(own[shared:]) for own in parts]


def describe(path: str) -> File | None:
    """The file at exactly this path, if there is one."""
    if is_remote(path):
        with _file_system(path) as remote:
            if not path.partition("://")[2].partition("/")[2] or not remote.exists(path):
                return None
            return _from_metadata(remote.metadata(path))
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    # The time is ctime, because tools such as `cp -p` restore a changed file's mtime, but none can restore its ctime.
    return File(path, status.st_size, status.st_ctime) if stat.S_ISREG(status.st_mode) else None


def describe_entry(path: str) -> File | None:
    """Like `describe`, but a broken link counts as an empty file, so that reading it gives an error that names it."""
    return describe(path) or (File(path, 0, 0) if os.path.islink(path) and not os.path.exists(path) else None)


def is_folder(path: str) -> bool:
    """Whether the path is a folder. On an object store, that means that some object has it as a prefix."""
    return bool(_match_remote(glob.escape(path) + "/**", limit=1)) if is_remote(path) else os.path.isdir(path)


def walk(folder: str, enter: Callable[[str], bool] = lambda _subfolder: True) -> Iterator[File]:
    """The files in `folder`, and in the subfolders that `enter` accepts by their path within it, such as "a/b"."""
    if is_remote(folder):
        for file in _match_remote(glob.escape(folder) + "/**"):
            subfolders = file.path[len(folder) + 1 :].split("/")[:-1]
            if all(enter("/".join(subfolders[: depth + 1])) for depth in range(len(subfolders))):
                yield file
        return

    def fail(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            raise error

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        real, within = os.path.realpath(parent), parent[len(folder) :].replace(os.sep, "/").strip("/")
        entered = (name for name in sorted(folders) if enter(f"{within}/{name}".lstrip("/")))
        folders[:] = [] if real in visited else entered  # Links may form a loop.
        visited.add(real)
        yield from filter(None, (describe_entry(os.path.join(parent, name)) for name in names))


def files_in(folder: str) -> Iterator[File]:
    """The files in `folder` itself, and not in its subfolders."""
    return walk(folder, lambda _subfolder: False)


@contextlib.contextmanager
def naming(path: str) -> Iterator[None]:
    """Add the path to an OSError that has none, such as "No space left on device"."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            raise OSError(error.errno, error.strerror, path) from None
        raise


def open_to_read(path: str, start: int = 0, size: int | None = None) -> BinaryIO:
    """Open a file at byte `start`. `size` says that no more than that many bytes will be read."""
    file = _open(path)
    if start:
        file.seek(start)
    return file


def _open(path: str) -> BinaryIO:
    if is_remote(path):
        with _file_system(path) as remote:
            return remote.open(path, compression_type="uncompressed")
    return open(path, "rb")


class NewFile:
    """A file being written. It keeps a checksum of its bytes, and once `close` returns, they survive a power cut."""

    def __init__(self, path: str, *, shown_as: str | None = None, durable: bool = True) -> None:
        """A temp file need not be `durable`, which saves waiting for the disk."""
        self.path, self.size, self.closed, self._durable = path, 0, False, durable
        self._hash, self._shown_as = xxhash.xxh3_128(), shown_as or path
        if is_remote(path):
            with _file_system(path) as remote:
                self._file = remote.create(path, compression_type="uncompressed")
        else:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            self._file = open(path, "wb")  # noqa: SIM115

    @property
    def checksum(self) -> str:
        return self._hash.hexdigest()

    def write(self, data: bytes | memoryview) -> None:
        with naming(self._shown_as):
            self._file.write(data)
        self._hash.update(data)
        self.size += len(data)

    def close(self) -> None:
        self.closed = True
        with naming(self._shown_as), self._file:
            if self._durable and not is_remote(self.path):
                self._file.flush()
                os.fsync(self._file.fileno())


def checksum_of(path: str) -> str:
    """The checksum that `NewFile` gave for these bytes."""
    hashed = xxhash.xxh3_128()
    with open_to_read(path) as file:
        while block := file.read(1 << 20):
            hashed.update(block)
    return hashed.hexdigest()


def flush_folder(folder: str) -> None:
    """Make the latest moves and removals in a local folder survive a power cut."""
    if not is_remote(folder):
        with contextlib.suppress(OSError):  # Windows, and some network file systems, cannot flush a folder.
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def read(path: str) -> bytes | None:
    """The file's contents, or None if there is no such file."""
    if is_remote(path) and not describe(path):
        return None
    try:
        with open_to_read(path) as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def write(path: str, data: bytes, *, replace: bool = True) -> None:
    """Write a whole file or nothing. Without `replace`, a file that is already there is left as it is."""
    if is_remote(path):  # An object appears only once its upload is complete.
        if replace or not describe(path):
            with contextlib.closing(NewFile(path)) as file:
                file.write(data)
        return
    draft = os.path.join(os.path.dirname(path), f"_draft-{uuid.uuid4().hex}")
    try:
        with contextlib.closing(NewFile(draft, shown_as=path)) as file:
            file.write(data)
        if not replace:
            with contextlib.suppress(OSError):  # Linking never replaces a file, but some file systems have no links.
                os.link(draft, path)
        if replace or not describe(path):
            os.replace(draft, path)
    finally:
        remove([draft])


def read_json(path: str) -> Any:
    """The file's parsed contents, or None if there is no such file."""
    data = read(path)
    try:
        return None if data is None else json.loads(data)
    except (ValueError, RecursionError) as error:
        raise BeamTokError(f"{path} is damaged: {error}") from None


def write_json(path: str, content: Any, *, replace: bool = True) -> None:
    write(path, json.dumps(content, ensure_ascii=False).encode() + b"\n", replace=replace)


def move(source: str, target: str) -> None:
    """Move a file, so that the target appears complete or not at all.

    On an object store a move is a copy and a delete, so the source may remain if the move is cut short.
    """
    if is_remote(source):
        with _file_system(source) as remote:
            remote.rename([source], [target])
    else:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.replace(source, target)


def remove(paths: Iterable[str]) -> None:
    """Remove those of the files that exist."""
    for path in paths:
        if not is_remote(path):
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)
        elif describe(path):
            with _file_system(path) as remote:
                remote.delete([path])


def map_requests(function: Callable[[Item], Result], items: Iterable[Item], *, near: str) -> list[Result]:
    """Like `map`, but in many threads if the path `near` is on an object store, so that the requests overlap."""
    if not is_remote(near):
        return list(map(function, items))
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(function, items))


def _match_remote(pattern: str, limit: int | None = None) -> list[File]:
    with _file_system(pattern) as remote:
        # One extra match is requested, because the first may be an empty object that stands for the folder itself.
        found = remote.match([pattern], [limit and limit + 1])[0].metadata_list
    return [_from_metadata(item) for item in found if not item.path.endswith("/")]


def _from_metadata(item: Any) -> File:
    return File(item.path, item.size_in_bytes, item.last_updated_in_seconds)


@contextlib.contextmanager
def _file_system(path: str) -> Iterator[Any]:
    from apache_beam.io.filesystems import FileSystems
    from apache_beam.options.pipeline_options import PipelineOptions

    if not has_file_system_options():  # Outside a pipeline there are none, and Beam's S3 client needs some.
        FileSystems.set_options(PipelineOptions([]))
    try:
        remote = FileSystems.get_filesystem(path)
    except ValueError:
        extra = {"gs": "gcp", "s3": "aws"}.get(path.partition(":")[0])
        hint = f": install beam_tok with its [{extra}] extra" if extra else ""
        raise BeamTokError(f"Beam has no file system for {path}{hint}") from None
    try:
        yield remote
    except Exception as error:  # Each store's client raises its own types of error.
        raise OSError(f"{path}: {error}") from error
