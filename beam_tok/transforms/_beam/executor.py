"""Runs training and export on a cluster, by building a Beam step for each operation of `training.executor.Executor`."""

from collections.abc import Callable, Iterable
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions
from apache_beam.pvalue import AsList

from beam_tok.training.executor import Threads
from beam_tok.transforms._beam.runners import spill_folder
from beam_tok.transforms._beam.tally import Tally


def local_threads(pipeline: beam.Pipeline, max_memory: int = 0) -> Threads | None:
    """The executor for a local runner, or None for any other.

    A local runner holds every shuffle in RAM, and spends half a second on each round of training, even an idle one. So
    locally, a single step runs all the operations in threads.
    """
    if not (spill := spill_folder(pipeline)):
        return None
    return Threads(
        workers=pipeline.options.view_as(DirectOptions).direct_num_workers, max_memory=max_memory, spill=spill
    )


class BeamSteps:
    spill = None

    def __init__(self, max_memory: int = 0) -> None:
        self._max_memory = max_memory

    def flat_map(self, label: str, function: Callable[..., Any], items: Any, *sides: Any) -> beam.PCollection:
        return items | label >> beam.FlatMap(_call, function, *map(AsList, sides))

    def tally(self, label: str, add: Callable[..., None], items: Any, *sides: Any) -> beam.PCollection:
        return (items | label >> Tally(add, *map(AsList, sides), max_memory=self._max_memory))[0]

    def group(self, label: str, pairs: Any) -> beam.PCollection:
        typed = pairs | f"{label}Type" >> beam.Map(tuple).with_output_types(tuple[str, Any])
        return typed | label >> beam.GroupByKey()

    def combine(self, label: str, function: Callable[..., Any], *collections: Any) -> beam.PCollection:
        """Call `function` once, on one worker, with a list of each collection's elements.

        The elements travel through a GroupByKey, because a group has no size limit and a single element does.
        """
        numbered = [
            own | f"{label}Number{number}" >> beam.Map(_numbered, number).with_output_types(tuple[int, Any])
            for number, own in enumerate(collections)
        ]
        group = numbered | f"{label}Flatten" >> beam.Flatten() | f"{label}Group" >> beam.GroupByKey()
        return group | label >> beam.Map(_call_with_lists, function, len(collections))


def _call(item: Any, function: Callable[..., Any], *sides: Any) -> Any:
    return function(item, *sides)


def _numbered(element: Any, number: int) -> tuple[int, Any]:
    return 0, (number, element)


def _call_with_lists(group: tuple[int, Iterable[Any]], function: Callable[..., Any], number_of_lists: int) -> Any:
    lists: list[list[Any]] = [[] for _ in range(number_of_lists)]
    for number, element in group[1]:
        lists[number].append(element)
    return function(*lists)
