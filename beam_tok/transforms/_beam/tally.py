"""The counting steps of `tables.tally`, on Beam."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from beam_tok.tables.parcels import Parcel
from beam_tok.tables.tally import Finish, PartialCounts, count_partitions, sum_partition
from beam_tok.transforms._beam.runners import spill_folder


def as_list(inputs: Any) -> list[beam.PCollection]:
    """A transform's input, which is one collection or a tuple of them."""
    return [inputs] if isinstance(inputs, beam.PCollection) else list(inputs)


class Tally(beam.PTransform):
    """Count the words that `add(counter, element, *side_inputs)` adds for each element of one or more collections.

    The result is a pair. The first item is a collection of parcels, in which each word occurs once and `finish` has
    been applied to the sums. The second is a list with one collection for each input, which holds whatever `add`
    yields.
    """

    def __init__(self, add: Callable[..., Any], *side_inputs: Any, max_memory: int, finish: Finish = None) -> None:
        super().__init__()
        self._add, self._side_inputs, self._max_memory, self._finish = add, side_inputs, max_memory, finish

    def expand(self, inputs: Any) -> Any:
        inputs = as_list(inputs)
        spill, counted = spill_folder(inputs[0].pipeline), []
        # Each input is counted on its own, because a local runner would hold all of a Flatten's input in memory.
        for number, elements in enumerate(inputs):
            count = beam.ParDo(_Count(self._add, self._max_memory, spill), *self._side_inputs)
            counted.append(elements | f"Count{number}" >> count.with_outputs("parcels", "sizes", main="notes"))
        parcels = counted[0].parcels if len(counted) == 1 else [own.parcels for own in counted] | beam.Flatten()
        split = beam.ParDo(_Split(self._max_memory), *(beam.pvalue.AsIter(own.sizes) for own in counted))
        summed = (
            parcels
            | "Split" >> split.with_output_types(tuple[int, Any])
            | "Group" >> beam.GroupByKey()
            | "Sum" >> beam.FlatMap(_sum, spill, self._finish)
        )
        return summed, [own.notes for own in counted]


class _Count(beam.DoFn):
    def __init__(self, add: Callable[..., Any], max_memory: int, spill: str | None) -> None:
        self._add, self._max_memory, self._spill = add, max_memory, spill

    def start_bundle(self) -> None:
        self._counts = PartialCounts(self._max_memory, self._spill)

    def process(self, element: Any, *side_inputs: Any) -> Iterator[Any]:
        yield from self._add(self._counts.counter, element, *side_inputs) or ()
        if self._counts.is_full:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        size = 0
        for parcel in self._counts.drain():
            size += parcel.size
            yield beam.TaggedOutput("parcels", GlobalWindows.windowed_value(parcel))
        yield beam.TaggedOutput("sizes", GlobalWindows.windowed_value(size))


class _Split(beam.DoFn):
    def __init__(self, max_memory: int) -> None:
        self._max_memory, self._partitions = max_memory, 0

    def process(self, parcel: Parcel, *sizes: Iterable[int]) -> Iterator[tuple[int, Any]]:
        self._partitions = self._partitions or count_partitions(sum(map(sum, sizes)), self._max_memory)
        return parcel.split(self._partitions)


def _sum(partition: tuple[int, Iterable[Parcel]], spill: str | None, finish: Finish) -> Iterator[Parcel]:
    return sum_partition(partition[1], spill, finish)
