"""Kernels release the GIL, so a step that Beam cannot divide can still use several cores."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(function: Callable[..., Result], *arguments: Iterable[Any], workers: int = 0) -> list[Result]:
    """Like `map`, but in `workers` threads. The default is one thread for each core."""
    if workers == 1:
        return list(map(function, *arguments))
    with _pool(workers or cores()) as pool:
        return list(pool.map(function, *arguments))


def share_out(work: Callable[[Iterator[Any]], Result], items: Iterable[Any], *, workers: int) -> list[Result]:
    """Call `work` in up to `workers` threads. Each call gets an iterator, and each item goes to just one of them.

    No item may be None. Once a call fails, the others get no more items.
    """
    remaining, lock, stop = iter(items), threading.Lock(), threading.Event()

    def take() -> Any:
        with lock:
            return None if stop.is_set() else next(remaining, None)

    def run(_worker: int) -> Result:
        try:
            return work(iter(take, None))
        except BaseException:
            stop.set()
            raise

    try:
        return in_threads(
            run, range(min(workers, len(items)) if isinstance(items, Sized) else workers), workers=workers
        )
    finally:
        stop.set()


@contextlib.contextmanager
def _pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    """A pool that waits for its running calls after an error, but not after Ctrl-C or a signal."""
    pool, wait = ThreadPoolExecutor(workers), False
    try:
        yield pool
        wait = True
    except Exception:
        wait = True
        raise
    finally:
        pool.shutdown(wait, cancel_futures=True)


def one_ahead(items: Iterator[Result]) -> Iterator[Result]:
    """Yield the items, computing the next one in another thread while the caller uses this one. No item may be None."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
