"""Prints lines and progress bars. Text from a corpus is escaped, so that it cannot send control codes to a terminal."""

import contextlib
import functools
import json
import re
import sys
import threading
from collections.abc import Iterator
from typing import Any

from beam_tok import progress
from beam_tok.errors import BeamTokError

Phase = tuple[str, str, int]  # A phase is the task name that workers report under, the label to show, and the total.

# This matches control characters, line separators, bidirectional overrides, and the surrogates that stand for invalid
# bytes.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """The text on one line, with each character that a terminal would act on written as a JSON escape."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def say(line: str) -> None:
    print(inert(line), flush=True)


def note(line: str) -> None:
    with contextlib.suppress(OSError):  # After SIGHUP, the terminal is gone.
        print(inert(f"beam-tok: {line}"), file=sys.stderr, flush=True)


def quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def typed_text(argument: str) -> str:
    """An argument's bytes, read as UTF-8 whatever the locale."""
    try:
        return argument.encode("utf-8", "surrogateescape").decode()
    except UnicodeError:
        raise BeamTokError("TEXT is not valid UTF-8") from None


@functools.cache
def announce_compiling() -> None:
    """Tell the user, once, when Numba has to compile a kernel because it is not in the cache."""
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, _event: Any) -> None:
            if not self.said:
                self.said = True
                note("compiling for this machine, which takes some seconds the first time that a step is used")

        def on_end(self, _event: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


@contextlib.contextmanager
def progress_bars(phases: list[Phase]) -> Iterator[None]:
    """Show a bar for each phase, if stderr is a terminal. Phases that share a task name fill up one after another."""
    if not sys.stderr.isatty():
        yield
        return
    from rich import filesize
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns: tuple[Any, ...] = (
        *Progress.get_default_columns()[:3],
        "{task.fields[amount]}",
        TimeElapsedColumn(),
    )
    bars = Progress(*columns, console=Console(stderr=True), transient=True)
    for place, (_, label, total) in enumerate(phases):
        bars.add_task(label, total=total, start=place == 0, visible=place == 0, amount="")
    lock = threading.Lock()

    def advance(task: str, amount: int) -> None:
        with lock:
            mine = [bar for bar, phase in zip(bars.tasks, phases, strict=True) if phase[0] == task]
            if not mine or not amount:
                return
            bar = next((bar for bar in mine if bar.completed < (bar.total or 0)), mine[-1])
            done = int(bar.completed) + amount
            bars.start_task(bar.id)
            shown = filesize.decimal(done) if task == "bytes" else f"{done:,}"
            bars.update(bar.id, completed=done, visible=True, amount=shown)

    progress.listeners.append(advance)
    try:
        with bars:
            yield
    finally:
        progress.listeners.remove(advance)
