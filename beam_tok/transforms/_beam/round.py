"""One round of training: apply the merges so far, cut, sample to fit, count pairs, select merges."""

import pickle
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.options.pipeline_options import DirectOptions
from apache_beam.pvalue import AsList, AsSingleton

from beam_tok.options import TrainOptions
from beam_tok.tables.pair_map import PairMap, pair_keys, pair_map
from beam_tok.tables.parcels import Parcel, pack
from beam_tok.tables.sampling import WHOLE, cells_by_priority, sample, threshold_to_fit
from beam_tok.tables.symbol_table import cut, list_pairs, symbols_of, to_symbols
from beam_tok.tables.word_table import WordCounter
from beam_tok.training.rounds import Training, cell_budget, play_round
from beam_tok.transforms._beam.runners import make_pipeline, spill_folder, temp_folder
from beam_tok.transforms._beam.tally import Tally

_ROUNDS = 4


class PlayRounds(beam.PTransform):
    """From (word parcels, the one Training) to the finished Training.

    Beam has no loops, so all the rounds are in the graph, and those not needed pass the result on.
    Locally even an idle round takes half a second, so there the later ones are built only if needed.
    """

    def __init__(self, options: TrainOptions, first: int = 1) -> None:
        super().__init__()
        self._options, self._first = options, first

    def expand(self, inputs: Any) -> beam.PCollection:
        words, training = inputs
        training = inputs | f"Round{self._first}" >> _Round(self._options, self._first)
        if self._first == _ROUNDS:
            return training
        if spill := spill_folder(words.pipeline):
            workers = words.pipeline.options.view_as(DirectOptions).direct_num_workers
            return training | "IfUnfinished" >> beam.Map(_play_on, AsList(words), self._first + 1, spill, workers)
        return (words, training) | "Then" >> PlayRounds(self._options, self._first + 1)


def _play_on(training: Training, words: list[Parcel], number: int, spill: str, workers: int) -> Training:
    if training.finished:
        return training
    result = Path(spill, uuid.uuid4().hex)
    pipeline = make_pipeline([f"--direct_num_workers={workers}"])
    temp_folder(pipeline, inside=spill)
    with pipeline:
        inputs = pipeline | "Words" >> beam.Create(words), pipeline | "Training" >> beam.Create([training])
        _ = (
            inputs
            | PlayRounds(training.options, number)
            | beam.Map(lambda done: result.write_bytes(pickle.dumps(done)))
        )
    return pickle.loads(result.read_bytes())


class _Round(beam.PTransform):
    def __init__(self, options: TrainOptions, number: int) -> None:
        super().__init__()
        self._options, self._number = options, number

    def expand(self, inputs: Any) -> beam.PCollection:
        words, training = inputs
        spill, memory = spill_folder(words.pipeline), int(self._options.max_memory)
        table = words | "ApplyMerges" >> beam.FlatMap(_apply_merges, AsSingleton(training), spill)
        if 1 < self._number < _ROUNDS:
            all_pairs, _ = table | "CountAllPairs" >> Tally(_add_pairs, max_memory=memory)
            frequent = all_pairs | "Frequent" >> beam.Map(_frequent_keys, AsSingleton(training))
            table, _ = table | "Cut" >> Tally(_Cutter(), AsList(frequent), max_memory=memory)
        threshold = table | "Fit" >> beam.CombineGlobally(_Fit(cell_budget(self._options))).without_defaults()
        held = table | "Sample" >> beam.FlatMap(_sample, AsSingleton(threshold, WHOLE), spill)
        pairs, _ = held | "CountPairs" >> Tally(_add_pairs, max_memory=memory)
        parts = {"training": training, "threshold": threshold, "words": held, "pairs": pairs}
        return (
            [part | f"Name {name}" >> beam.Map(_named, name) for name, part in parts.items()]
            | beam.Flatten()
            | "SelectMerges" >> beam.CombineGlobally(SelectMerges(_ROUNDS - self._number)).without_defaults()
        )


class _Fit(beam.CombineFn):
    """The sampling threshold at which a table fits the budget."""

    def __init__(self, cells: int) -> None:
        self._cells = cells

    def create_accumulator(self) -> Any:
        return 0

    def add_input(self, histogram: Any, parcel: Parcel) -> Any:
        return histogram + cells_by_priority(parcel.open())

    def merge_accumulators(self, histograms: Iterable[Any]) -> Any:
        return sum(histograms)

    def extract_output(self, histogram: Any) -> int:
        return threshold_to_fit(histogram, self._cells)


class SelectMerges(beam.CombineFn):
    """Collects a table that fits in memory, with its pair counts, and picks merges one after another."""

    def __init__(self, rounds_left: int) -> None:
        self._rounds_left = rounds_left

    def create_accumulator(self) -> list[tuple[str, Any]]:
        return []

    def add_input(self, parts: list[tuple[str, Any]], part: tuple[str, Any]) -> list[tuple[str, Any]]:
        parts.append(part)
        return parts

    def merge_accumulators(self, accumulators: Iterable[list[tuple[str, Any]]]) -> list[tuple[str, Any]]:
        return [part for parts in accumulators for part in parts]

    def extract_output(self, parts: list[tuple[str, Any]]) -> Training:
        def named(wanted: str) -> Iterator[Any]:
            return (value for name, value in parts if name == wanted)

        training: Training = next(named("training"))
        if training.finished:
            return training
        return play_round(
            training,
            lambda: map(Parcel.open, named("words")),
            lambda: map(Parcel.open, named("pairs")),
            threshold=next(named("threshold"), WHOLE),
            rounds_left=self._rounds_left,
        )


def _named(value: Any, name: str) -> tuple[str, Any]:
    return name, value


def _apply_merges(parcel: Parcel, training: Training, spill: str | None) -> Iterable[Parcel]:
    return () if training.finished else pack([to_symbols(training.model, parcel.open())], spill)


def _add_pairs(counter: WordCounter, parcel: Parcel) -> None:
    counter.add(*list_pairs(parcel.open()))


def _frequent_keys(parcel: Parcel, training: Training) -> np.ndarray:
    pairs = parcel.open()
    return pair_keys(symbols_of(pairs).reshape(-1, 2)[pairs.counts >= training.cut_below])


class _Cutter:
    """Builds the set of frequent pairs once on each worker."""

    _frequent: PairMap | None = None

    def __call__(self, counter: WordCounter, parcel: Parcel, frequent_keys: list[np.ndarray]) -> None:
        if self._frequent is None:
            keys = np.concatenate([np.empty(0, np.int64), *frequent_keys])
            self._frequent = pair_map(keys, room=2 * len(keys))
        counter.add(*cut(parcel.open(), self._frequent))


def _sample(parcel: Parcel, threshold: int, spill: str | None) -> Iterable[Parcel]:
    return [parcel] if threshold == WHOLE else pack([sample(parcel.open(), threshold)], spill)
