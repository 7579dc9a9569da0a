"""Runs a command in a child process that dies, as by kill -9, just before its nth change to a folder."""

import itertools
import multiprocessing
import os
import signal

from beam_tok.cli.main import cli

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([f"beam_tok.transforms.{name}" for name in ("train_bpe", "update_dataset")])


def dies_at(point, folder, *args):
    """Whether the command came as far as that change."""
    child = _PROCESSES.Process(target=_run, args=(point, str(folder), list(map(str, args))))
    child.start()
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


def _run(point, folder, args):
    changes = itertools.count()

    def counted(change):
        def apply(path, *rest, **options):
            if str(path).startswith(folder) and os.path.exists(path) and next(changes) == point:
                os.kill(os.getpid(), signal.SIGKILL)
            return change(path, *rest, **options)

        return apply

    for name in ("replace", "rename", "link", "remove"):
        setattr(os, name, counted(getattr(os, name)))
    os.environ["TMPDIR"] = os.path.dirname(folder)  # a killed process cannot tidy up
    cli.main(args, standalone_mode=False)
