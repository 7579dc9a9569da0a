"""The one object that `--json` prints, however the command ends."""

import contextlib
import time
from typing import Any

from beam_tok.cli.terminal import quoted, say, timestamp

STARTED = time.monotonic()
wants_json = False  # This is true from when the command line has asked for the object until it has been printed.


def stamped(results: dict[str, Any], status: str, started: float = STARTED) -> dict[str, Any]:
    """`status` is "ok", "drifted", "submitted", "failed" or "stopped"."""
    return {"status": status, **results, "seconds": round(time.monotonic() - started, 2), "time": timestamp()}


def print_json(results: dict[str, Any]) -> None:
    global wants_json
    wants_json = False
    say(quoted(results))


def print_ending(status: str, **details: Any) -> None:
    """Print the object for a command that has ended with no summary, if `--json` was given."""
    if wants_json:
        with contextlib.suppress(OSError):
            print_json(stamped(details, status))
