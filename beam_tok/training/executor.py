"""The three operations that training is written in, so that the same code runs in threads and on Beam."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from queue import SimpleQueue
from typing import Any, Protocol

from beam_tok.jit.threads import cores, in_threads
from beam_tok.tables.parcels import Parcel
from beam_tok.tables.tally import PartialCounts, count_partitions, sum_partition

Collection = Any  # This is a list in threads, and a PCollection on Beam.


class Executor(Protocol):
    """Each of the `sides` is a small collection, which the function receives whole, as a list."""

    def flat_map(self, label: str, function: Callable[..., Any], items: Collection, *sides: Collection) -> Collection:
        """All that `function(item, *sides)` yields for each item."""

    def tally(self, label: str, add: Callable[..., None], items: Collection, *sides: Collection) -> Collection:
        """Parcels of the summed counts that `add(counter, item, *sides)` adds. Each worker has a copy of `add`."""

    def combine(self, label: str, function: Callable[..., Any], *collections: Collection) -> Collection:
        """A collection of one value: `function(*collections)`, called on one worker with a list for each.

        The first of the collections is never empty.
        """

    @property
    def spill(self) -> str | None:
        """The folder in which tables wait between steps, or None if they travel as bytes."""


class Threads:
    """Runs each operation at once, on this machine."""

    def __init__(self, *, workers: int, max_memory: int, spill: str | None) -> None:
        self._workers, self._max_memory, self.spill = workers or cores(), max_memory, spill

    def flat_map(self, label: str, function: Callable[..., Any], items: Iterable[Any], *sides: list[Any]) -> list[Any]:
        results = in_threads(lambda item: list(function(item, *sides)), items, workers=self._workers)
        return list(chain.from_iterable(results))

    def tally(self, label: str, add: Callable[..., None], items: list[Any], *sides: list[Any]) -> list[Parcel]:
        workers = range(min(self._workers, len(items)))
        waiting: SimpleQueue[Any] = SimpleQueue()
        for item in [*items, *[None] * len(workers)]:  # Each worker stops at a None.
            waiting.put(item)

        def count(_worker: int) -> Iterable[Parcel]:
            counts, own_add = PartialCounts(self._max_memory, self.spill), copy.copy(add)
            while (item := waiting.get()) is not None:
                own_add(counts.counter, item, *sides)
                if counts.is_full:
                    yield from counts.drain()
            yield from counts.drain()

        parcels = self.flat_map(label, count, workers)
        number = count_partitions(sum(parcel.size for parcel in parcels), self._max_memory)
        partitions = defaultdict(list)
        for partition, share in self.flat_map(label, lambda parcel: parcel.split(number), parcels):
            partitions[partition].append(share)
        return self.flat_map(label, lambda shares: sum_partition(shares, self.spill), partitions.values())

    def combine(self, label: str, function: Callable[..., Any], *collections: list[Any]) -> list[Any]:
        return [function(*collections)]
