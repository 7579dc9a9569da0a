"""Kernels release the GIL, so a step that Beam cannot divide can still use several cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(function: Callable[..., Result], *arguments: Iterable[Any], workers: int = 0) -> list[Result]:
    """Like `map`, but in `workers` threads. The default is one thread for each core."""
    if workers == 1:
        return list(map(function, *arguments))
    with ThreadPoolExecutor(workers or cores()) as pool:
        return list(pool.map(function, *arguments))


def one_ahead(items: Iterator[Result]) -> Iterator[Result]:
    """Yield the items, computing the next one in another thread while the caller uses this one. No item may be None."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
