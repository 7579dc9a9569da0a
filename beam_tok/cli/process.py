"""The process around a command: quiet logs, one-line errors, signals and exit codes."""

import atexit
import gc
import io
import logging
import os
import re
import signal
import sys
from importlib.abc import MetaPathFinder
from typing import NoReturn

import click

from beam_tok.cli import outcome
from beam_tok.cli.terminal import note
from beam_tok.errors import BeamTokError

FAILED, MISUSED, DRIFTED = 1, 2, 3
# This finds our own error message in a traceback that Beam passes on from a worker.
_WORKER_ERROR = re.compile(r"(?:BeamTokError|DamagedSettings|OSError|Error(?=: \[Errno)): (.+)")
_STEP = re.compile(r" \[while running .*")
# Beam, Arrow and Numba import these slow modules if they are installed, but work without them. No local job uses them.
_UNUSED = ("pandas", "cffi", "pymongo", "bson", "apache_beam.io.gcp.bigquery")


class Stopped(BaseException):
    """A signal asked the process to end."""


def run_as_process(command: click.Command) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")
    debug = bool(os.environ.get("BEAM_TOK_DEBUG"))
    logging.basicConfig(level=logging.INFO)
    if not debug:
        logging.disable()
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    _shorten_start_up(sys.argv)
    for number in (getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)):
        if signal.getsignal(number) != signal.SIG_IGN or number.name != "SIGHUP":  # nohup asks us to ignore SIGHUP.
            signal.signal(number, _stop)
    try:
        code = command.main(prog_name="beam-tok", standalone_mode=False) or 0
        sys.stdout.flush()
    except Stopped as stop:
        note("stopped")
        code = 128 + stop.args[0]
        outcome.print_ending("stopped")
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        code = MISUSED
    except BrokenPipeError:
        code = FAILED
    except Exception as error:
        is_misuse = isinstance(error, click.ClickException)
        cause = error.format_message() if isinstance(error, click.ClickException) else cause_of(error)
        outcome.print_ending("failed", error=cause)
        if debug and not is_misuse:
            raise
        note(f"error: {cause}")
        code = MISUSED if is_misuse else FAILED
    # Worker threads may still be busy after a failure, and tearing down Beam and LLVM is slow.
    atexit._run_exitfuncs()  # The exit functions stop any job server that Beam started.
    os._exit(code)


def prepare_worker() -> None:
    """Start a worker process as quickly as the command itself."""
    _shorten_start_up(sys.argv)
    from beam_tok.jit.kernels import skip_extensions

    skip_extensions()


def _shorten_start_up(args: list[str]) -> None:
    """Make the imports faster.

    These settings affect the whole process, so only the command makes them, never the library.
    """
    gc.set_threshold(1_000_000)  # Importing Beam and Numba makes many objects and almost no garbage.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The idle threads of OpenBLAS would spin and waste CPU.
    # Arrow's usual allocator holds on to about 60 MB for each thread, and touching that much fresh memory takes time.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if not any("://" in arg or arg.startswith(("--runner", "--analyser")) for arg in args):
        sys.meta_path.insert(0, _UnusedModuleBlocker())


class _UnusedModuleBlocker(MetaPathFinder):
    """Makes the import of each module in `_UNUSED` fail, as if it were not installed."""

    def find_spec(self, name: str, *_rest: object) -> None:
        if name in _UNUSED:
            raise ModuleNotFoundError(f"beam-tok does without {name}", name=name)


def _stop(number: int, _frame: object) -> NoReturn:
    raise Stopped(number)


def cause_of(error: Exception) -> str:
    """The one line to print for an error."""
    return with_flags(_message_of(error))


def with_flags(message: str) -> str:
    """Spell the options in a message as the command line does: `vocab_size` becomes --vocab-size."""
    from beam_tok.cli.main import cli

    options = (
        param for command in cli.commands.values() for param in command.params if isinstance(param, click.Option)
    )
    flags = {f"`{option.name}`": option.opts[-1] for option in options}
    return re.sub(r"`\w+`", lambda name: flags.get(name[0], name[0]), message)


def _message_of(error: Exception) -> str:
    """Our own message, even if Beam has wrapped it in a worker's traceback."""
    message = str(error).strip()
    if isinstance(error, BeamTokError | OSError):
        return _STEP.sub("", message)
    if relayed := _WORKER_ERROR.findall(message):
        return _STEP.sub("", relayed[-1])
    # A Python traceback ends with its cause. Those of the runners, in Go and Java, begin with it.
    line = (message.splitlines() or [""])[-1 if "Traceback (most recent" in message else 0]
    return f"{type(error).__name__}: {line[:500]} (set BEAM_TOK_DEBUG=1 for the whole story)"
