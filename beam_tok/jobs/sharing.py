"""Shares a job's slices out on this machine: among threads, or among processes if that should be faster."""

import contextlib
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

from beam_tok.corpus.formats import FORMATS
from beam_tok.corpus.shards import Slice
from beam_tok.jit.threads import cores, share_out

# These are rough costs in seconds, from profiles. They decide only how fast a job is, and never what it writes.
_START_OF_PROCESS = 0.7
_PYTHON_FOR_SLICE = 1e-3
_PYTHON_FOR_BYTE, _PYTHON_FOR_PARSED_BYTE = 0.7e-9, 15e-9
_PACKING = 4  # A compressed file holds about this many times its size.


class Sharing(NamedTuple):
    """With `prepare`, processes may be used, and each calls it first.

    Only the command gives one, because a new process imports the main program again, which a user's may not allow.
    """

    prepare: Callable[[], None] | None = None

    def __call__(self, work: Any, slices: Any, collect: Callable[[Any], Any] = lambda result: result) -> list[Any]:
        """Call `work` in each worker, with an iterator of its slices. Return `collect` of each thing that it yields."""
        if self.prepare and _suits_processes(slices):
            from beam_tok.jit.processes import in_processes

            with contextlib.closing(in_processes(work, slices, workers=cores(), prepare=self.prepare)) as results:
                return list(map(collect, results))
        return list(chain.from_iterable(share_out(lambda own: list(map(collect, work(own))), slices, workers=cores())))


def _suits_processes(slices: list[Slice]) -> bool:
    """Threads take turns at Python. Processes do not, but they take time to start."""
    python = 0.0
    for piece in slices:
        size = (piece.stop - piece.start) * (_PACKING if piece.shard.compression else 1)
        is_parsed = piece.shard.format and FORMATS[piece.shard.format].is_parsed_in_python
        python += _PYTHON_FOR_SLICE + size * (_PYTHON_FOR_PARSED_BYTE if is_parsed else _PYTHON_FOR_BYTE)
    return python - python / max(min(cores(), len(slices)), 1) > _START_OF_PROCESS
