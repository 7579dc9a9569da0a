"""Shows how far a job has come: as bars on a terminal, and elsewhere as a line now and then, which suits a log."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from beam_tok import progress
from beam_tok.cli.terminal import note, timestamp

# A phase is the task name that workers report under, the label to show, and the total, which is 0 if it is unknown.
Phase = tuple[str, str, int]
Display = Callable[[int, int], None]  # It takes a phase's number, and how much of that phase is done.
SECONDS_BETWEEN_LINES = 30.0


@contextlib.contextmanager
def show_progress(phases: list[Phase]) -> Iterator[None]:
    """Phases that share a task name fill up one after another."""
    done, lock = [0] * len(phases), threading.Lock()

    def advance(task: str, amount: int) -> None:
        with lock:
            if amount and (own := [number for number, phase in enumerate(phases) if phase[0] == task]):
                number = next((number for number in own if done[number] < phases[number][2]), own[-1])
                done[number] += amount
                display(number, done[number])

    with (_bars if sys.stderr.isatty() else _lines)(phases) as display:
        progress.listeners.append(advance)
        try:
            yield
        finally:
            progress.listeners.remove(advance)


@contextlib.contextmanager
def _lines(phases: list[Phase]) -> Iterator[Display]:
    started, finished, latest = time.monotonic(), threading.Event(), [(0, 0)]

    def report() -> None:
        while not finished.wait(SECONDS_BETWEEN_LINES):
            (number, done), state = latest[0], "running"
            if phases:
                task, label, total = phases[number]
                state = f"{label} {_amount(task, done)}" + (f" of {_amount(task, total)}" if total else "")
            note(f"{timestamp()} {state}, after {time.monotonic() - started:.0f} s")

    def display(number: int, done: int) -> None:
        latest[0] = number, done

    threading.Thread(target=report, daemon=True).start()
    try:
        yield display
    finally:
        finished.set()


@contextlib.contextmanager
def _bars(phases: list[Phase]) -> Iterator[Display]:
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns: list[Any] = [*Progress.get_default_columns()[:3], "{task.fields[amount]}", TimeElapsedColumn()]
    bars = Progress(*columns, console=Console(stderr=True), transient=True)
    ids = [
        bars.add_task(label, total=total or None, start=number == 0, visible=number == 0, amount="")
        for number, (_, label, total) in enumerate(phases)
    ]

    def display(number: int, done: int) -> None:
        bars.start_task(ids[number])
        bars.update(ids[number], completed=done, visible=True, amount=_amount(phases[number][0], done))

    with bars:
        yield display


def _amount(task: str, amount: int) -> str:
    return f"{amount / 1e6:,.1f} MB" if task == "bytes" else f"{amount:,} {task}"
