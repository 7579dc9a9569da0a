"""Shares work out among processes, for jobs in which Python itself would keep threads waiting for the GIL."""

import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any, cast

from beam_tok import progress

Work = Callable[[Iterator[Any]], Iterable[Any]]
_RESULT, _PROGRESS, _ERROR, _DONE = range(4)


def in_processes(work: Work, items: list[Any], *, workers: int, prepare: Callable[[], None]) -> Generator[Any]:
    """Call `work` in new processes, as `threads.share_out` does, and yield whatever it yields as that arrives.

    Each process first calls `prepare`. Like `work` and the items, it must pickle. No process outlives this one.
    """
    context = multiprocessing.get_context("spawn")  # A fork could copy a lock that another thread holds.
    taken, job = context.Value("q", 0), pickle.dumps((work, items))
    processes: dict[Any, Any] = {}
    try:
        for _ in range(min(workers, len(items))):
            ours, theirs = context.Pipe()
            processes[ours] = context.Process(target=_serve, args=(theirs, taken, prepare), daemon=True)
            processes[ours].start()
            theirs.close()
        for connection in processes:  # The job is sent only now, so that the processes start side by side.
            connection.send_bytes(job)
        running = list(processes)
        while running:
            for connection in cast(list[Any], wait(running)):
                kind, value = connection.recv()
                if kind == _RESULT:
                    yield value
                elif kind == _PROGRESS:
                    progress.advance(*value)
                elif kind == _ERROR:
                    raise value
                else:
                    running.remove(connection)
    except EOFError, ConnectionError:
        raise OSError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        for process in processes.values():
            process.kill()
            process.join()


def _serve(parent: Connection, taken: Any, prepare: Callable[[], None]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which then ends this process.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    lock = threading.Lock()

    def send(kind: int, value: Any) -> None:
        with lock:
            parent.send((kind, value))

    def take() -> Any:
        with taken.get_lock():
            number, taken.value = taken.value, taken.value + 1
        return items[number] if number < len(items) else None

    try:
        prepare()
        work, items = pickle.loads(parent.recv_bytes())
        progress.listeners.append(lambda *amount: send(_PROGRESS, amount))
        for result in work(iter(take, None)):
            send(_RESULT, result)
        send(_DONE, None)
    except Exception as error:
        send(_ERROR, error)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
