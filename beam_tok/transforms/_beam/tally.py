"""Distributed counting in bounded memory: count on each worker, then sum by hash partition."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from beam_tok.tables.parcels import Parcel, pack
from beam_tok.tables.word_table import BUCKETS, WordCounter, WordTable
from beam_tok.transforms._beam.runners import spill_folder

Finish = Callable[[WordTable], WordTable] | None
_SHARES = 8  # partitions come in multiples of this, so that workers get equal numbers of them


class Tally(beam.PTransform):
    """Count what `add(counter, element, *side_inputs)` finds, as parcels that hold each word once.

    `add` may yield outputs of its own, which come as the second of the two results. `finish` maps the sums.
    """

    def __init__(self, add: Callable[..., Any], *side_inputs: Any, max_memory: int, finish: Finish = None) -> None:
        super().__init__()
        self._add, self._side_inputs, self._finish = add, side_inputs, finish
        self._counter_size = min(max(max_memory // 4, 1 << 20), 256 << 20)

    def expand(self, elements: beam.PCollection) -> Any:
        spill = spill_folder(elements.pipeline)
        count = beam.ParDo(_Count(self._add, self._counter_size, spill), *self._side_inputs)
        counted = elements | "Count" >> count.with_outputs("parcels", "sizes", main="notes")
        split = beam.ParDo(_Split(min(self._counter_size // 4, 16 << 20)), beam.pvalue.AsIter(counted.sizes))
        summed = (
            counted.parcels
            | "Split" >> split.with_output_types(tuple[int, Any])
            | "Group" >> beam.GroupByKey()
            | "Sum" >> beam.FlatMap(_sum, self._finish, spill)
        )
        return summed, counted.notes


class _Count(beam.DoFn):
    def __init__(self, add: Callable[..., Any], counter_size: int, spill: str | None) -> None:
        self._add, self._counter_size, self._spill = add, counter_size, spill

    def start_bundle(self) -> None:
        self._counter = WordCounter()

    def process(self, element: Any, *side_inputs: Any) -> Iterator[Any]:
        yield from self._add(self._counter, element, *side_inputs) or ()
        if self._counter.size > self._counter_size:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        size = 0
        for parcel in pack(self._counter.drain(), self._spill):
            size += parcel.size
            yield beam.TaggedOutput("parcels", GlobalWindows.windowed_value(parcel))
        yield beam.TaggedOutput("sizes", GlobalWindows.windowed_value(size))


class _Split(beam.DoFn):
    """The number of partitions grows with the data, so each stays small enough to sum."""

    def __init__(self, partition_size: int) -> None:
        self._partition_size = partition_size
        self._partitions = 0

    def process(self, parcel: Parcel, sizes: Iterable[int]) -> Iterator[tuple[int, Any]]:
        if not self._partitions:
            self._partitions = min(_SHARES * (1 + sum(sizes) // (_SHARES * self._partition_size)), BUCKETS)
        return parcel.split(self._partitions)


def _sum(partition: tuple[int, Iterable[Parcel]], finish: Finish, spill: str | None) -> Iterator[Parcel]:
    counter = WordCounter()
    for parcel in partition[1]:
        counter.add_table(parcel.open())
    return pack(map(finish, counter.drain()) if finish else counter.drain(), spill)
