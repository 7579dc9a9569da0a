"""Trains a tokenizer in this process's threads. TrainBpe runs the same steps on Beam."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

from beam_tok.corpus.batch import Batch
from beam_tok.corpus.shards import Shard
from beam_tok.jobs.counting import BatchSummary, add_words, check_and_sum
from beam_tok.jobs.reading import batches_of, slices_by_size, survey_in_threads
from beam_tok.jobs.recipe import Recipe, with_comparison
from beam_tok.jobs.weights import Weights, find_weights, has_targets, measure, settle_targets, weighted_paths
from beam_tok.options import ReadOptions, TrainOptions
from beam_tok.report.comparison import Sample, merge_samples, with_texts
from beam_tok.tables.parcels import Parcel
from beam_tok.tables.weighting import unscaled
from beam_tok.tables.word_table import WordCounter
from beam_tok.temp_folders import TempFolder
from beam_tok.text.analysers import require_installed
from beam_tok.text.texts import Texts
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.training.counting import TextRules, pattern_for
from beam_tok.training.executor import Threads
from beam_tok.training.extension.phrases import phrase_rules
from beam_tok.training.train import train_on_phrases, train_on_words

# Each call starts a pass over the corpus. It gives streams of batches, and each stream is read by one thread.
Corpus = Callable[[], Iterable[Iterable[Batch]]]


def corpus_of(shards: list[Shard], reading: ReadOptions, options: TrainOptions) -> Corpus:
    reading = replace(reading, keep_columns=options.weight_columns)
    slices = slices_by_size(shards, reading)
    kept = survey_in_threads(slices, reading)
    return lambda: [batches_of(piece, reading, kept, digest=False) for piece in slices]


def train_here(corpus: Corpus, options: TrainOptions, *, workers: int = 0) -> Tokenizer:
    require_installed(options.analysers)
    base = None if options.base is None else Tokenizer.load(options.base)
    options, rules, trainer = (
        Recipe.from_base(options, base, base) if base else Recipe.from_nothing(options, pattern_for(options))
    )
    temp = TempFolder()
    try:
        threads = Threads(workers=workers, max_memory=int(options.max_memory), spill=temp.path)
        weights = find_weights(options, weighted_paths(options))
        if has_targets(options):
            sizes = threads.share_out(
                lambda own: (measure(b, options, weights) for b in chain.from_iterable(own)), corpus()
            )
            weights = settle_targets(options, weights, sizes)
        words, totals, sample = _count(threads, corpus, options, rules, weights)
        trained = train_on_words(threads, trainer, [totals], words)
        if options.phrases:
            phrases, _, _ = _count(threads, corpus, options, phrase_rules(rules), weights)
            trained = train_on_phrases(threads, options, trained, phrases)
    finally:
        temp.remove()
    return with_comparison(trained[0], base, sample) if base else trained[0]


def _count(
    threads: Threads, corpus: Corpus, options: TrainOptions, rules: TextRules, weights: Weights
) -> tuple[list[Parcel], dict[str, Any], Sample]:
    summaries: list[BatchSummary] = []
    samples: dict[int, Sample] = {}  # Each thread draws its own.

    def add(counter: WordCounter, batch: Batch) -> None:
        summaries.extend(add_words(counter, batch, options, rules, weights))
        if options.base is not None:
            thread = threading.get_ident()
            samples[thread] = with_texts(samples.get(thread, {}), Texts.from_arrow(batch.records["text"]))

    words = threads.tally_streams(add, corpus(), finish=unscaled)
    return words, check_and_sum(b"", options, summaries), merge_samples(samples.values())
