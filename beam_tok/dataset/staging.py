"""Each run writes its files into a folder of its own under the output's `_tmp/`, where no reader looks."""

import contextlib
import os
import re
import time
import uuid

from beam_tok import storage

_STAGING = "_tmp"
_RUN_FOLDER, _STAGED_FILE = re.compile(r"[0-9a-f]{32}"), re.compile(r"[0-9a-f]{32}(-\w+)?")
_ABANDONED_AFTER = 24 * 3600  # With no locks, age is the only sign that a run has died.


def new_staging(output: str) -> str:
    return f"{output}/{_STAGING}/{uuid.uuid4().hex}"


def new_staged_file(staging: str, kind: str) -> storage.NewFile:
    return storage.NewFile(f"{staging}/{uuid.uuid4().hex}-{kind}")


def clear_staging(staging: str) -> None:
    """Remove the files that this run has left, and those of any other run that has written nothing for a day."""
    runs: dict[str, list[storage.File]] = {staging: []}
    for file in storage.walk(os.path.dirname(staging), lambda folder: bool(_RUN_FOLDER.fullmatch(folder))):
        folder, name = os.path.split(file.path)
        if _RUN_FOLDER.fullmatch(storage.name_of(folder)) and _STAGED_FILE.fullmatch(name):
            runs.setdefault(folder, []).append(file)
    for folder, files in runs.items():
        if folder == staging or time.time() - max(file.changed for file in files) > _ABANDONED_AFTER:
            storage.remove(file.path for file in files)
            with contextlib.suppress(OSError):
                os.rmdir(folder)
