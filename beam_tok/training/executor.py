"""The operations that training and export are written in, so that the same code runs in threads and on Beam."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Protocol

from beam_tok import storage
from beam_tok.jit.threads import cores, in_threads, share_out
from beam_tok.tables.parcels import Parcel
from beam_tok.tables.tally import Finish, PartialCounts, count_partitions, sum_partition

Collection = Any  # This is a list in threads, and a PCollection on Beam.


class Executor(Protocol):
    """Each of the `sides` is a small collection, which the function receives whole, as a list."""

    def flat_map(self, label: str, function: Callable[..., Any], items: Collection, *sides: Collection) -> Collection:
        """All that `function(item, *sides)` yields for each item."""

    def tally(self, label: str, add: Callable[..., None], items: Collection, *sides: Collection) -> Collection:
        """Parcels of the summed counts that `add(counter, item, *sides)` adds. Each worker has a copy of `add`."""

    def group(self, label: str, pairs: Collection) -> Collection:
        """Each distinct key of the (string, value) pairs, with its values. Workers share the groups out."""

    def combine(self, label: str, function: Callable[..., Any], *collections: Collection) -> Collection:
        """A collection of one value: `function(*collections)`, called on one worker with a list for each.

        The first of the collections is never empty.
        """

    @property
    def spill(self) -> str | None:
        """The folder in which tables wait between steps, or None if they travel as bytes."""


class Threads:
    """Runs each operation at once, on this machine."""

    def __init__(self, *, workers: int = 0, max_memory: int = 0, spill: str | None = None) -> None:
        self._workers, self._max_memory, self.spill = workers or cores(), max_memory, spill

    def flat_map(self, label: str, function: Callable[..., Any], items: Iterable[Any], *sides: list[Any]) -> list[Any]:
        results = in_threads(lambda item: list(function(item, *sides)), items, workers=self._workers)
        return list(chain.from_iterable(results))

    def tally(self, label: str, add: Callable[..., None], items: list[Any], *sides: Any) -> list[Parcel]:
        def count(own: Iterator[Any]) -> list[Parcel]:
            return list(count_into_parcels(copy.copy(add), self._max_memory, self.spill, own, *sides))

        return self.sum_up(list(chain.from_iterable(share_out(count, items, workers=self._workers))))

    def sum_up(self, parcels: list[Parcel], finish: Finish = None) -> list[Parcel]:
        """Add up the workers' tables, so that each word is in one parcel. Their temp files are then removed."""
        number = count_partitions(sum(parcel.size for parcel in parcels), self._max_memory)
        partitions = self.group("Group", self.flat_map("Split", lambda parcel: parcel.split(number), parcels))
        summed = self.flat_map("Sum", lambda shares: sum_partition(shares[1], self.spill, finish), partitions)
        storage.remove(parcel.store for parcel in parcels if isinstance(parcel.store, str))
        return summed

    def group(self, label: str, pairs: list[Any]) -> list[Any]:
        groups = defaultdict(list)
        for key, value in pairs:
            groups[key].append(value)
        return list(groups.items())

    def combine(self, label: str, function: Callable[..., Any], *collections: list[Any]) -> list[Any]:
        return [function(*collections)]


def count_into_parcels(
    add: Callable[..., Any], max_memory: int, spill: str | None, items: Iterable[Any], *sides: Any
) -> Iterator[Any]:
    """Do one worker's share of a tally. This yields its parcels, and anything that `add` yields."""
    counts = PartialCounts(max_memory, spill)
    for item in items:
        yield from add(counts.counter, item, *sides) or ()
        if counts.is_full:
            yield from counts.drain()
    yield from counts.drain()
