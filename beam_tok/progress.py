"""Passes progress from workers to a display in the same process. In a process with no display, it does nothing."""

from collections.abc import Callable

Listener = Callable[[str, int], None]
listeners: list[Listener] = []


def advance(task: str, amount: int) -> None:
    for listener in listeners:
        listener(task, amount)
