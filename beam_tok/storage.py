"""Files by path, on the local disk or on an object store."""

import contextlib
import io
import json
import os
import re
import stat
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from typing import IO, Any, BinaryIO

import xxhash

from beam_tok.errors import BeamTokError
from beam_tok.stores import store_for
from beam_tok.stores.reader import ObjectReader
from beam_tok.stores.store import File as File
from beam_tok.stores.store import bucket_and_key

PathLike = str | os.PathLike[str]
_IS_WINDOWS = os.name == "nt"
_LARGEST_UPLOAD_IN_MEMORY = 32 << 20


def is_remote(path: str) -> bool:
    return re.match(r"[a-zA-Z][-a-zA-Z0-9+.]+://", path) is not None


def canonical(path: PathLike) -> str:
    """Normalise a path, so that all the ways to write it give the same string. Local links are resolved."""
    path = os.fspath(path).removeprefix("file://")
    if is_remote(path) and not is_remote(path.rstrip("/")):
        raise BeamTokError(f"{path} names no bucket")
    return path.rstrip("/") if is_remote(path) else with_slashes(os.path.realpath(os.path.expanduser(path)))


def with_slashes(local_path: str) -> str:
    """All our paths use "/", which Windows accepts too, so that they can be joined and compared as strings."""
    return local_path.replace("\\", "/") if _IS_WINDOWS else local_path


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
        with store_for(path) as store:
            return store.describe(path) if bucket_and_key(path)[1] else None
    try:
        status = os.stat(path)
    except FileNotFoundError, NotADirectoryError:
        return None
    # The time is ctime, because tools such as `cp -p` restore a changed file's mtime, but none can restore its ctime.
    # On Windows, ctime is when the file was created, so there the two are combined.
    changed = max(status.st_ctime, status.st_mtime) if _IS_WINDOWS else status.st_ctime
    version = f"{status.st_ctime_ns}-{status.st_mtime_ns}" if _IS_WINDOWS else ""
    return File(path, status.st_size, changed, version) if stat.S_ISREG(status.st_mode) else None


def describe_entry(path: str) -> File | None:
    """Like `describe`, but a broken link counts as an empty file, so that reading it gives an error that names it."""
    return describe(path) or (File(path, 0, 0) if os.path.islink(path) and not os.path.exists(path) else None)


def is_folder(path: str) -> bool:
    """Whether the path is a folder. On an object store, that means that some object has it as a prefix."""
    # Two objects are asked for, because the first may be an empty one that stands for the folder itself.
    return any(_objects_in(path, deep=True, most=2)) if is_remote(path) else os.path.isdir(path)


def walk(folder: str, enter: Callable[[str], bool] = lambda _subfolder: True) -> Iterator[File]:
    """The files in `folder`, and in the subfolders that `enter` accepts by their path within it, such as "a/b"."""
    if is_remote(folder):
        for file in _objects_in(folder, deep=True):
            subfolders = file.path[len(folder) + 1 :].split("/")[:-1]
            if all(enter("/".join(subfolders[: depth + 1])) for depth in range(len(subfolders))):
                yield file
        return

    def fail(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            raise error

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        real, within = os.path.realpath(parent), with_slashes(parent[len(folder) :]).strip("/")
        entered = (name for name in sorted(folders) if enter(f"{within}/{name}".lstrip("/")))
        folders[:] = [] if real in visited else entered  # Links may form a loop.
        visited.add(real)
        yield from filter(None, (describe_entry(f"{with_slashes(parent).rstrip('/')}/{name}") for name in names))


def files_in(folder: str) -> Iterator[File]:
    """The files in `folder` itself, and not in its subfolders."""
    return _objects_in(folder, deep=False) if is_remote(folder) else walk(folder, lambda _subfolder: False)


def _objects_in(folder: str, *, deep: bool, most: int | None = None) -> Iterator[File]:
    with store_for(folder) as store:
        yield from (file for file in store.files(folder, deep=deep, most=most) if not file.path.endswith("/"))


@contextlib.contextmanager
def naming(path: str) -> Iterator[None]:
    """Add the path to an OSError that has none, such as "No space left on device"."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            raise OSError(error.errno, error.strerror, path) from None
        raise


def open_to_read(file: str | File) -> BinaryIO:
    """On an object store, only the version that `file` describes is read, or else the one that is there now."""
    path = file if isinstance(file, str) else file.path
    if not is_remote(path):
        return open(path, "rb")
    if not (found := describe(file) if isinstance(file, str) else file):
        raise FileNotFoundError(f"{path} does not exist")
    return io.BufferedReader(ObjectReader(found))


class NewFile:
    """A file being written. It keeps a checksum of its bytes, and once `close` returns, they survive a power cut."""

    def __init__(self, path: str, *, shown_as: str | None = None, durable: bool = True) -> None:
        """A temp file need not be `durable`, which saves waiting for the disk."""
        self.path, self.size, self.closed, self._durable = path, 0, False, durable
        self._hash, self._shown_as = xxhash.xxh3_128(), shown_as or path
        self._file: IO[bytes]
        if is_remote(path):  # It is uploaded once it is complete, so that a failed upload can start again.
            self._file = tempfile.SpooledTemporaryFile(_LARGEST_UPLOAD_IN_MEMORY)  # noqa: SIM115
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
            if is_remote(self.path):
                self._file.seek(0)
                with store_for(self.path) as store:
                    store.put(self.path, self._file, self.size, replace=True)
            elif self._durable:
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
    try:
        if is_remote(path):
            with store_for(path) as store:
                return store.get(path)
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError, NotADirectoryError:
        return None


def write(path: str, data: bytes, *, replace: bool = True) -> str | None:
    """Write a whole file or nothing. Return its version, which is empty if its store has none.

    Without `replace`, a file that is already there is left as it is, and the result is None.
    """
    if is_remote(path):  # An object appears only once its upload is complete.
        with store_for(path) as store:
            return store.put(path, io.BytesIO(data), len(data), replace=replace)
    draft = f"{os.path.dirname(path)}/_draft-{uuid.uuid4().hex}"
    try:
        with contextlib.closing(NewFile(draft, shown_as=path)) as file:
            file.write(data)
        if not replace:
            with contextlib.suppress(OSError):  # Linking never replaces a file, but some file systems have no links.
                os.link(draft, path)
                return ""
            if describe(path):
                return None
        os.replace(draft, path)
        return ""
    finally:
        remove([draft])


def read_json(path: str) -> Any:
    """The file's parsed contents, or None if there is no such file."""
    data = read(path)
    try:
        return None if data is None else json.loads(data)
    except (ValueError, RecursionError) as error:
        raise BeamTokError(f"{path} is damaged: {error}") from None


def write_json(path: str, content: Any, *, replace: bool = True) -> str | None:
    return write(path, json.dumps(content, ensure_ascii=False).encode() + b"\n", replace=replace)


def move(source: str, target: str, *, tidy: bool = True) -> None:
    """Move a file, so that the target appears complete or not at all.

    On an object store a move is a copy and a delete, so the source may remain if the move is cut short. Without
    `tidy` it always remains there, for a caller that later removes many such files with one request.
    """
    if is_remote(source):
        with store_for(source) as store:
            store.copy(source, target)
        remove([source] if tidy else [])
    else:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.replace(source, target)


def remove(paths: Iterable[str]) -> None:
    """Remove those of the files that exist. They must all be on one disk or in one bucket."""
    if (paths := list(paths)) and is_remote(paths[0]):
        with store_for(paths[0]) as store:
            store.delete(paths)
        return
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)


def map_requests[Item, Result](function: Callable[[Item], Result], items: Iterable[Item], *, near: str) -> list[Result]:
    """Like `map`, but in many threads if the path `near` is on an object store, so that the requests overlap."""
    if not is_remote(near):
        return list(map(function, items))
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(function, items))
