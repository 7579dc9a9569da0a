"""Any other scheme that Beam knows, such as hdfs:// or azfs://. Its files are known by their size and time."""

import glob
import shutil
from collections.abc import Iterator
from typing import IO, Any

from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from beam_tok.errors import BeamTokError
from beam_tok.stores.store import File, Store


def connect(scheme: str, options: Any) -> Store:
    if options is None:  # Outside a pipeline there are none, and some of Beam's clients need some.
        FileSystems.set_options(PipelineOptions([]))
    try:
        return _BeamStore(FileSystems.get_filesystem(f"{scheme}://any"))
    except ValueError:
        raise BeamTokError(f"Beam has no file system for {scheme}://") from None


class _BeamStore(Store):
    def __init__(self, system: Any) -> None:
        self._system = system

    def status_of(self, error: Exception) -> int | None:
        return 404 if isinstance(error, FileNotFoundError) else None

    def describe(self, path: str) -> File | None:
        return _to_file(self._system.metadata(path)) if self._system.exists(path) else None

    def files(self, folder: str, *, deep: bool, most: int | None = None) -> Iterator[File]:
        found = self._system.match([f"{glob.escape(folder)}/{'**' if deep else '*'}"], [most])[0]
        return map(_to_file, found.metadata_list)

    def get(self, path: str) -> bytes:
        if not self._system.exists(path):
            raise FileNotFoundError
        with self._system.open(path, compression_type="uncompressed") as file:
            return file.read()

    def get_range(self, file: File, start: int, stop: int) -> bytes:
        with self._system.open(file.path, compression_type="uncompressed") as opened:
            opened.seek(start)
            return opened.read(stop - start)

    def put(self, path: str, data: IO[bytes], size: int, *, replace: bool) -> str | None:
        if not replace and self._system.exists(path):
            return None
        with self._system.create(path, compression_type="uncompressed") as file:
            shutil.copyfileobj(data, file)
        return ""

    def copy(self, source: str, target: str) -> None:
        self._system.copy([source], [target])

    def delete(self, paths: list[str]) -> None:
        if found := list(filter(self._system.exists, paths)):
            self._system.delete(found)


def _to_file(item: Any) -> File:
    return File(item.path, item.size_in_bytes, item.last_updated_in_seconds)
