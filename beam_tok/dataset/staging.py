"""Each run's own folder under an output's `_tmp/`, where no reader looks."""

import contextlib
import os
import time
import uuid

from beam_tok import storage

_STAGING = "_tmp"
_ABANDONED_AFTER = 24 * 3600  # with no locks, age is the only sign that a run is dead


def new_staging(output: str) -> str:
    return f"{output}/{_STAGING}/{uuid.uuid4().hex}"


def clear_staging(staging: str) -> None:
    """Remove what this run left, and all of any run beside it that has long been silent."""
    runs: dict[str, list[storage.File]] = {staging: []}
    for file in storage.walk(os.path.dirname(staging)):
        runs.setdefault(os.path.dirname(file.path), []).append(file)
    for folder, files in runs.items():
        if folder == staging or time.time() - max(file.changed for file in files) > _ABANDONED_AFTER:
            storage.remove(file.path for file in files)
            with contextlib.suppress(OSError):
                os.rmdir(folder)
