"""Trains a tokenizer on this machine. TrainBpe runs the same steps on Beam."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from beam_tok.corpus.batch import Batch
from beam_tok.corpus.shards import Shard
from beam_tok.jobs.counting import BatchSummary, add_words, check_and_sum
from beam_tok.jobs.reading import batches_of, in_small_groups, slices_by_size, survey_in_threads
from beam_tok.jobs.recipe import Recipe, with_comparison
from beam_tok.jobs.sharing import Sharing
from beam_tok.jobs.weights import Weights, find_weights, has_targets, measure, settle_targets, weighted_paths
from beam_tok.options import ReadOptions, TrainOptions
from beam_tok.report.comparison import Sample, merge_samples, with_texts
from beam_tok.tables.parcels import Parcel
from beam_tok.tables.weighting import unscaled
from beam_tok.temp_folders import TempFolder
from beam_tok.text.analysers import require_installed
from beam_tok.text.texts import Texts
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.training.counting import TextRules, pattern_for
from beam_tok.training.executor import Threads, count_into_parcels
from beam_tok.training.extension.phrases import phrase_rules
from beam_tok.training.train import train_on_phrases, train_on_words


class Corpus(NamedTuple):
    """A corpus in portions, such as slices. One worker reads each portion."""

    portions: Callable[[], Iterable[Any]]  # Each call starts a new pass.
    batches_of: Callable[[Any], Iterable[Batch]]
    share: Sharing = Sharing()
    shards: Sequence[Shard] = ()


def corpus_of(shards: list[Shard], reading: ReadOptions, options: TrainOptions, share: Sharing) -> Corpus:
    reading = replace(reading, keep_columns=options.weight_columns)
    slices = slices_by_size(shards, reading)
    read = partial(batches_of, options=reading, kept=survey_in_threads(slices, reading), digest=False)
    return Corpus(lambda: slices, read, share, shards)


def train_here(corpus: Corpus, options: TrainOptions) -> Tokenizer:
    require_installed(options.analysers)
    base = None if options.base is None else Tokenizer.load(options.base)
    options, rules, trainer = (
        Recipe.from_base(options, base, base) if base else Recipe.from_nothing(options, pattern_for(options))
    )
    temp = TempFolder()
    try:
        threads = Threads(max_memory=int(options.max_memory), spill=temp.path)
        weights = find_weights(options, weighted_paths(options), corpus.shards)
        if has_targets(options):
            sizes = corpus.share(partial(_measure, corpus.batches_of, options, weights), corpus.portions())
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
    work = partial(_count_portions, corpus.batches_of, options, rules, weights, threads.spill)
    results = corpus.share(work, corpus.portions())
    totals = check_and_sum(b"", options, (own for own in results if isinstance(own, BatchSummary)))
    words = threads.sum_up([own for own in results if isinstance(own, Parcel)], unscaled)
    return words, totals, merge_samples(own for own in results if isinstance(own, dict))


def _measure(read: Any, options: TrainOptions, weights: Weights, portions: Iterator[Any]) -> Iterator[Counter[str]]:
    return (measure(batch, options, weights) for portion in portions for batch in read(portion))


def _count_portions(
    read: Any, options: TrainOptions, rules: TextRules, weights: Weights, spill: str | None, portions: Iterator[Any]
) -> Iterator[Parcel | BatchSummary | Sample]:
    sample: Sample = {}

    def batches() -> Iterator[Batch]:
        nonlocal sample
        for batch in chain.from_iterable(in_small_groups(chain.from_iterable(map(read, portions)))):
            if options.base is not None:
                sample = with_texts(sample, Texts.from_arrow(batch.records["text"]))
            yield batch

    yield from count_into_parcels(add_words, int(options.max_memory), spill, batches(), options, rules, weights)
    yield sample
