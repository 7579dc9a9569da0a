"""Kernels release the GIL, so a step that Beam cannot divide can still use several cores."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from queue import SimpleQueue
from typing import Any


def cores() -> int:
    return os.process_cpu_count() or 1


def in_threads[Result](function: Callable[..., Result], *arguments: Iterable[Any], workers: int = 0) -> list[Result]:
    """Like `map`, but in `workers` threads. The default is one thread for each core."""
    if workers == 1:
        return list(map(function, *arguments, strict=False))
    with _pool(workers or cores()) as pool:
        return list(pool.map(function, *arguments))


def share_out[Result](work: Callable[[Iterator[Any]], Result], items: Iterable[Any], *, workers: int) -> list[Result]:
    """Call `work` in up to `workers` threads. Each call gets an iterator, and each item goes to just one of them.

    No item may be None. Once a call fails, the others get no more items. The items are made in the calling thread,
    because some sources, such as an SQLite cursor, work in no other.
    """
    workers = min(workers, len(items)) if isinstance(items, Sized) else workers
    if workers <= 1:
        return [work(iter(items))] if workers else []
    waiting: SimpleQueue[Any] = SimpleQueue()
    room, stop = threading.Semaphore(workers), threading.Event()

    def take() -> Any:
        item = waiting.get()
        room.release()
        return None if stop.is_set() else item

    def run() -> Result:
        try:
            return work(iter(take, None))
        except BaseException:
            stop.set()
            room.release()
            raise

    with _pool(workers) as pool:
        try:
            calls = [pool.submit(run) for _ in range(workers)]
            for item in takewhile(lambda _item: room.acquire() and not stop.is_set(), items):
                waiting.put(item)
            for _ in calls:
                waiting.put(None)
            return [call.result() for call in calls]
        finally:
            stop.set()
            for _ in range(workers):
                waiting.put(None)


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


def one_ahead[Result](items: Iterator[Result]) -> Iterator[Result]:
    """Yield the items, computing the next one in another thread while the caller uses this one. No item may be None."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
