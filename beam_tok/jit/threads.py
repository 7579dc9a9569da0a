"""Kernels release the GIL, so a step that Beam cannot divide can still use several cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(function: Callable[..., Result], *arguments: Iterable[Any], workers: int = 0) -> list[Result]:
    """Like `map`, in this many threads, or else in one for each core."""
    if workers == 1:
        return list(map(function, *arguments))
    with ThreadPoolExecutor(workers or cores()) as pool:
        return list(pool.map(function, *arguments))


def one_ahead(items: Iterator[Result]) -> Iterator[Result]:
    """Make the next item, which is never None, in another thread while this one is used."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
