"""Unpacks compressed files. A file that is cut short or damaged raises an error, and never reads as a shorter one."""

import bz2
import io
import lzma
import zlib
from collections.abc import Callable
from compression import zstd
from typing import Any, BinaryIO

# The keys are file suffixes.
COMPRESSIONS = {"gz": "gzip", "gzip": "gzip", "zst": "zstd", "zstd": "zstd", "bz2": "bz2", "xz": "xz"}
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": lambda: zlib.decompressobj(32 + 15),
    # `zstd --long=31` makes windows of 2 GB, and the library refuses any over 128 MB unless it is told otherwise.
    "zstd": lambda: zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31}),
    "bz2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
}
_READ_SIZE = 1 << 18


def unpacked(file: BinaryIO, compression: str | None) -> BinaryIO:
    return io.BufferedReader(_Streams(file, _DECOMPRESSORS[compression])) if compression else file


def without_compression_suffix(path: str) -> str:
    stem, _, suffix = path.rpartition(".")
    return stem if suffix.lower() in COMPRESSIONS else path


class _Streams(io.RawIOBase):
    """Reads one compressed stream after another, and skips zero bytes between them, with which tapes pad a file.

    The standard library's `bz2.open` would take a damaged later stream for the end of the file.
    """

    def __init__(self, file: BinaryIO, new_decompressor: Callable[[], Any]) -> None:
        self._file, self._new_decompressor = file, new_decompressor
        self._decompressor = new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            if self._decompressor.eof:
                packed = self._decompressor.unused_data.lstrip(b"\0")
                while not packed:
                    if not (block := self._file.read(_READ_SIZE)):
                        return 0
                    packed = block.lstrip(b"\0")
                self._decompressor = self._new_decompressor()
            else:
                # When the output is full, zlib hands the unused input back, and the others keep it.
                packed = getattr(self._decompressor, "unconsumed_tail", b"")
                if getattr(self._decompressor, "needs_input", not packed):
                    packed = self._file.read(_READ_SIZE)
            try:
                data = self._decompressor.decompress(packed, len(buffer))
            except (zlib.error, zstd.ZstdError, lzma.LZMAError) as error:
                raise OSError(error) from None
            if data:
                buffer[: len(data)] = data
                return len(data)
            if not packed and not self._decompressor.eof and not self._has_more():
                raise OSError("the compressed data is cut short")

    def _has_more(self) -> bool:
        at = self._file.tell()
        has_more = bool(self._file.read(1))
        self._file.seek(at)
        return has_more
