"""Temp folders for a run's word tables. Each run locks its folder, so a later run can tell if it was abandoned."""

import contextlib
import os
import re
import shutil
import tempfile
import uuid
import weakref
from pathlib import Path

from filelock import FileLock, Timeout

_NAME = re.compile(r"beam-tok-[0-9a-f]{32}")
_LOCK, _LOCKED_MARK = "lock", "locked"


class TempFolder:
    """The folder is removed by `remove`, when this object is collected, or when Python exits."""

    def __init__(self) -> None:
        _remove_abandoned()
        self.path = os.path.join(tempfile.gettempdir(), f"beam-tok-{uuid.uuid4().hex}")
        os.mkdir(self.path, 0o700)
        lock = FileLock(os.path.join(self.path, _LOCK), thread_local=False)
        lock.acquire()
        # Until this mark is there, a free lock means that the run is starting, not that it has died.
        Path(self.path, _LOCKED_MARK).touch()
        self.remove = weakref.finalize(self, _remove, self.path, lock)


def _remove(path: str, lock: FileLock) -> None:
    lock.release()
    # The folder is renamed first, so that a worker thread that is still running cannot add a file during the removal.
    doomed = os.path.join(os.path.dirname(path), f"beam-tok-{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):
        os.rename(path, doomed)
        path = doomed
    shutil.rmtree(path, ignore_errors=True)


def _remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob("beam-tok-*"):
        with contextlib.suppress(Timeout, OSError):  # The folder is in use, or it is another user's.
            if _NAME.fullmatch(folder.name) and not folder.is_symlink() and (folder / _LOCKED_MARK).exists():
                lock = FileLock(folder / _LOCK)
                lock.acquire(timeout=0)
                _remove(str(folder), lock)
