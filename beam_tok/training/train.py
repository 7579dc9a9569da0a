"""Training, from counted words to a tokenizer. docs/model.md explains the method."""

import pkgutil
from collections.abc import Iterable
from functools import partial

import numpy as np

from beam_tok.options import MODELS, TrainOptions
from beam_tok.tables.pair_map import PairMap, pair_keys, pair_map
from beam_tok.tables.parcels import Parcel, pack
from beam_tok.tables.sampling import WHOLE, cells_by_priority, sample, threshold_to_fit
from beam_tok.tables.symbol_table import cut, list_pairs, symbols_of
from beam_tok.tables.word_table import WordCounter
from beam_tok.training.byte_level import ByteLevelTrainer
from beam_tok.training.executor import Collection, Executor
from beam_tok.training.extension.phrases import begin_phrases, finish_phrases
from beam_tok.training.rounds import Training, cell_budget, choose_merges
from beam_tok.training.trainers import Trainer, sum_totals

ROUNDS = 4


def trainer_for(options: TrainOptions, pattern: str) -> Trainer:
    """`pattern` is the word split that the words were counted with."""
    trainer = ByteLevelTrainer if options.byte_level else pkgutil.resolve_name(MODELS[options.model].trainer)
    return trainer(options, pattern)


def train_on_words(executor: Executor, trainer: Trainer, totals: Collection, words: Collection) -> Collection:
    """A collection of one Tokenizer. `words` are parcels of counted words, and `totals` are dicts for `sum_totals`."""
    units = executor.tally("CountUnits", partial(_add_units, trainer), words)
    training = executor.combine("Alphabet", partial(_begin, trainer), totals, units)
    # Beam has no loops, so every round is always run. Once training has finished, a round has no words to work on.
    for number in range(1, ROUNDS + 1) if trainer.merges_per_id else ():
        training = run_round(executor, words, training, number)
    return executor.flat_map("Finish", lambda finished: [trainer.to_tokenizer(finished)], training)


def train_on_phrases(executor: Executor, options: TrainOptions, first: Collection, phrases: Collection) -> Collection:
    """Continue from `first`, a collection of one Tokenizer. `phrases` are parcels of counted phrases."""
    training = executor.flat_map("BeginPhrases", partial(begin_phrases, options), first)
    for number in range(1, ROUNDS + 1):
        training = run_round(executor, phrases, training, number, stage="Phrase")
    return executor.flat_map("FinishPhrases", finish_phrases, training)


def run_round(executor: Executor, words: Collection, training: Collection, number: int, stage: str = "") -> Collection:
    """Apply the merges so far, cut the words, sample them if they do not fit, and choose more merges."""
    name, spill = f"{stage}Round{number}", executor.spill
    table = executor.flat_map(f"{name}Apply", partial(_apply_merges, spill), words, training)
    if 1 < number < ROUNDS:
        all_pairs = executor.tally(f"{name}CountAllPairs", _add_pairs, table)
        frequent = executor.flat_map(f"{name}Frequent", _frequent_pairs, all_pairs, training)
        table = executor.tally(f"{name}Cut", _Cutter(), table, frequent)
    histograms = executor.flat_map(f"{name}Measure", lambda parcel: [cells_by_priority(parcel.open())], table)
    threshold = executor.flat_map(f"{name}Fit", _fit, training, histograms)
    held = executor.flat_map(f"{name}Sample", partial(_sample, spill), table, threshold)
    pairs = executor.tally(f"{name}CountPairs", _add_pairs, held)
    return executor.combine(f"{name}SelectMerges", partial(_select, ROUNDS - number), training, threshold, held, pairs)


def _add_units(trainer: Trainer, counter: WordCounter, parcel: Parcel) -> None:
    table = parcel.open()
    counter.add_pieces(trainer.unit_splitter(), table.words, table.counts)


def _begin(trainer: Trainer, totals: list[dict[str, int]], units: list[Parcel]) -> Training:
    foundation = trainer.lay_foundation(map(Parcel.open, units))
    return Training(trainer.options, foundation, sum_totals(totals), trainer.merges_per_id)


def _apply_merges(spill: str | None, parcel: Parcel, trainings: list[Training]) -> Iterable[Parcel]:
    (training,) = trainings
    return () if training.finished else pack([training.model.to_symbols(parcel.open())], spill)


def _add_pairs(counter: WordCounter, parcel: Parcel) -> None:
    counter.add(*list_pairs(parcel.open()))


def _frequent_pairs(parcel: Parcel, trainings: list[Training]) -> list[np.ndarray]:
    pairs = parcel.open()
    return [pair_keys(symbols_of(pairs).reshape(-1, 2)[pairs.counts >= trainings[0].cut_below])]


class _Cutter:
    """Counts the pieces of words that are cut at rare pairs. Each worker builds the set of frequent pairs once."""

    _frequent: PairMap | None = None

    def __call__(self, counter: WordCounter, parcel: Parcel, frequent_keys: list[np.ndarray]) -> None:
        if self._frequent is None:
            keys = np.concatenate([np.empty(0, np.int64), *frequent_keys])
            self._frequent = pair_map(keys, room=2 * len(keys))
        counter.add(*cut(parcel.open(), self._frequent))


def _fit(training: Training, histograms: list[np.ndarray]) -> list[int]:
    return [threshold_to_fit(sum(histograms), cell_budget(training.options))]


def _sample(spill: str | None, parcel: Parcel, thresholds: list[int]) -> Iterable[Parcel]:
    return [parcel] if thresholds == [WHOLE] else pack([sample(parcel.open(), thresholds[0])], spill)


def _select(
    rounds_left: int, trainings: list[Training], thresholds: list[int], words: list[Parcel], pairs: list[Parcel]
) -> Training:
    (training,), (threshold,) = trainings, thresholds
    if training.finished:
        return training
    tables = (lambda: map(Parcel.open, words)), (lambda: map(Parcel.open, pairs))
    return choose_merges(training, *tables, threshold=threshold, rounds_left=rounds_left)
