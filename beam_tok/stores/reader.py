"""Reads one version of an object as a file, in ranges that are fetched ahead while the reading is sequential."""

import io
import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from beam_tok.stores import store_for
from beam_tok.stores.store import ChangedWhileRead, File

_FIRST_RANGE, _LARGEST_RANGE = 1 << 20, 8 << 20
_RANGES_AHEAD = 2


class ObjectReader(io.RawIOBase):
    def __init__(self, file: File) -> None:
        self._file, self._at = file, 0
        self._start, self._data = 0, b""  # These are the bytes in hand.
        self._run = 0  # This many bytes have been fetched with no jump in between.
        self._ahead: deque[Future[bytes]] = deque()  # These fetch the ranges that follow the bytes in hand.
        self._pool = ThreadPoolExecutor(_RANGES_AHEAD)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._at, os.SEEK_END: self._file.size}[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        if self._at >= self._file.size:
            return 0
        if not 0 <= self._at - self._start < len(self._data):
            self._load(len(buffer))
        data = memoryview(self._data)[self._at - self._start :][: len(buffer)]
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._data = b""
        super().close()

    def _load(self, wanted: int) -> None:
        """A reader that jumps about gets small ranges, so that little is fetched in vain."""
        if self._at != self._start + len(self._data):
            self._run = 0
            self._ahead.clear()
        size = min(max(wanted, _FIRST_RANGE, self._run), _LARGEST_RANGE)
        self._start, self._data = (
            self._at,
            self._ahead.popleft().result() if self._ahead else self._fetch(self._at, size),
        )
        self._run += len(self._data)
        while self._run >= _LARGEST_RANGE and len(self._ahead) < _RANGES_AHEAD:
            if (start := self._start + len(self._data) + len(self._ahead) * _LARGEST_RANGE) >= self._file.size:
                break
            self._ahead.append(self._pool.submit(self._fetch, start, _LARGEST_RANGE))

    def _fetch(self, start: int, size: int) -> bytes:
        stop = min(start + size, self._file.size)
        with store_for(self._file.path) as store:
            data = store.get_range(self._file, start, stop)
        if len(data) != stop - start:
            raise ChangedWhileRead
        return data
