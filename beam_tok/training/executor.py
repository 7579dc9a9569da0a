"""The operations that training and export are written in, so that the same code runs in threads and on Beam."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Protocol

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

    def share_out(self, work: Callable[[Iterator[Any]], Iterable[Any]], items: Iterable[Any]) -> list[Any]:
        """Call `work` once in each thread, with an iterator that gives each item to one thread.

        Return all they yield.
        """
        return list(chain.from_iterable(share_out(lambda own: list(work(own)), items, workers=self._workers)))

    def tally(self, label: str, add: Callable[..., None], items: Iterable[Any], *sides: Any) -> list[Parcel]:
        return self.tally_streams(add, [[item] for item in items], *sides)

    def tally_streams(
        self, add: Callable[..., None], streams: Iterable[Iterable[Any]], *sides: Any, finish: Finish = None
    ) -> list[Parcel]:
        """Like `tally`, but each worker takes a whole stream of items at a time, such as the batches of a slice."""

        def count(own: Iterator[Iterable[Any]]) -> Iterable[Parcel]:
            counts, own_add = PartialCounts(self._max_memory, self.spill), copy.copy(add)
            for item in chain.from_iterable(own):
                own_add(counts.counter, item, *sides)
                if counts.is_full:
                    yield from counts.drain()
            yield from counts.drain()

        parcels = self.share_out(count, streams)
        number = count_partitions(sum(parcel.size for parcel in parcels), self._max_memory)
        partitions = self.group("Group", self.flat_map("Split", lambda parcel: parcel.split(number), parcels))
        return self.flat_map("Sum", lambda shares: sum_partition(shares[1], self.spill, finish), partitions)

    def group(self, label: str, pairs: list[Any]) -> list[Any]:
        groups = defaultdict(list)
        for key, value in pairs:
            groups[key].append(value)
        return list(groups.items())

    def combine(self, label: str, function: Callable[..., Any], *collections: list[Any]) -> list[Any]:
        return [function(*collections)]
