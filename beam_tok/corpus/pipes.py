"""Standard input and named pipes. Each is copied to a temp file, because a job may read its input more than once.

A pipe has no lasting path, so its rows are named by a hash of its bytes. The same bytes are then encoded only once, and
other bytes do not replace them.
"""

import contextlib
import os
import re
import stat
import sys

from beam_tok import storage
from beam_tok.corpus.signatures import HEAD_SIZE, compression_suffix

STDIN = "-"
_COPY = re.compile(r".*[/\\]beam-tok-[0-9a-f]{32}[/\\]pipe-([0-9a-f]{32})[.\w]*", re.DOTALL)


def is_pipe(name: str) -> bool:
    if name in (STDIN, "/dev/stdin"):
        return True
    try:
        return stat.S_ISFIFO(os.stat(name).st_mode)
    except OSError:
        return False


def copy_pipe(name: str, folder: str, suffix: str) -> str:
    """Copy all that the pipe gives into `folder`, a `TempFolder`'s path. `suffix` names the format of its contents."""
    with (
        contextlib.nullcontext(sys.stdin.buffer) if name == STDIN else open(name, "rb") as pipe,
        contextlib.closing(storage.NewFile(os.path.join(folder, "arriving"), durable=False)) as copy,
    ):
        copy.write(head := pipe.read(HEAD_SIZE))
        while block := pipe.read(1 << 20):
            copy.write(block)
    path = os.path.join(folder, ".".join(filter(None, (f"pipe-{copy.checksum}", suffix, compression_suffix(head)))))
    os.replace(copy.path, path)
    return path


def source_of(path: str) -> str:
    """The name that the rows of this file have in their `source` column."""
    return f"pipe:{copy[1]}" if (copy := _COPY.fullmatch(path)) else storage.printable(path)
