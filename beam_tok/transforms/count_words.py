"""CountWords: records to a table of words."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from beam_tok import storage
from beam_tok.corpus.batch import Batch, Receipt
from beam_tok.corpus.columns import converted
from beam_tok.corpus.shards import absolute, paths_named
from beam_tok.dataset.counts import counts_named
from beam_tok.errors import BeamTokError
from beam_tok.options import WEIGHT_SCALE, CountOptions, analyser_name
from beam_tok.tables.parcels import Parcel
from beam_tok.tables.weighting import in_sample, unscaled
from beam_tok.tables.word_table import WordCounter
from beam_tok.text.analysers import require_installed
from beam_tok.text.normalise import normalise
from beam_tok.text.pattern import current_pattern, read_pattern
from beam_tok.text.texts import Texts
from beam_tok.text.words import WordSplitter
from beam_tok.transforms._beam.gather import text_records
from beam_tok.transforms._beam.large_arguments import PackedPattern
from beam_tok.transforms._beam.rows import behind, show_rows
from beam_tok.transforms._beam.tally import Tally

WORD_FIELDS = {"word": str, "count": int}
Splitting = dict[str, Any]  # how text became words: its normal form, analysers and word split
Weights = dict[str, tuple[str, float]]  # by source or field value: the name it was given under, and its factor


class Words(NamedTuple):
    parcels: beam.PCollection  # each word is in one of them
    totals: beam.PCollection  # dicts for `sum_totals`
    splitting: Splitting
    options: CountOptions


class StoredWords(NamedTuple):
    batches: beam.PCollection  # of `word`, `count` and `source`
    folder: str
    splitting: Splitting
    totals: dict[str, int]


class CountWords(beam.PTransform):
    """Normalise strings or rows, split them into words, and give rows of `word` and `count`.

    The input may be a tuple of collections, ReadCounts' among them. `options` are those of `CountOptions`.
    """

    def __init__(self, *, text_field: str = "text", **options: Any) -> None:
        super().__init__()
        self.text_field, self.options = text_field, CountOptions(**options)

    def expand(self, inputs: Any) -> beam.PCollection:
        inputs = [inputs] if isinstance(inputs, beam.PCollection) else list(inputs)
        pipeline, options = inputs[0].pipeline, self.options
        stored = [words for rows in inputs if isinstance(words := behind(rows), StoredWords)]
        splitting = _agree_on_splitting(stored, options)
        sources = [self._batches_of(rows, number) for number, rows in enumerate(inputs)]
        batches = sources[0] if len(sources) == 1 else sources | beam.Flatten()

        weights: Any = {name: (name, factor) for name, factor in options.weights}
        if weights and not options.weight_field:
            paths = [(absolute(name), name, factor) for name, factor in options.weights]
            weights = beam.pvalue.AsSingleton(pipeline | beam.Impulse() | "Weigh" >> beam.Map(_weigh_files, paths))
        tally = Tally(_add_words, options, splitting, weights, max_memory=int(options.max_memory), finish=unscaled)
        parcels, notes = batches | "Words" >> tally
        notes.element_type = beam.typehints.KV[str, Any]
        totals = notes | "BySource" >> beam.GroupByKey() | "Check" >> beam.Map(_check, options)
        if stored:
            earlier = pipeline | "StoredTotals" >> beam.Create([sum_totals(words.totals for words in stored)])
            totals = (totals, earlier) | "AllTotals" >> beam.Flatten()
        return show_rows(parcels, WORD_FIELDS, _to_dicts, Words(parcels, totals, splitting, options))

    def _batches_of(self, rows: beam.PCollection, number: int) -> beam.PCollection:
        if not rows.is_bounded:
            raise BeamTokError("words can be counted only in a bounded collection, not a stream")
        if isinstance(words := behind(rows), StoredWords):
            return words.batches
        require_installed(self.options.analysers)
        keep = (self.options.weight_field,) if self.options.weight_field not in (None, "source") else ()
        batches = text_records(
            rows, text_field=self.text_field, id_field=None, keep=keep, label=f"Gather{number}"
        ).batches
        if not batches.windowing.is_default():
            batches |= f"Unwindow{number}" >> beam.WindowInto(GlobalWindows())
        return batches


def sum_totals(parts: Iterable[dict[str, int]]) -> dict[str, int]:
    totals = Counter(records=0, rejects=0, left_out=0)
    for part in parts:
        totals.update(part)
    return dict(totals)


def _agree_on_splitting(stored: list[StoredWords], options: CountOptions) -> Splitting:
    # The launcher fixes the word split, so that workers with another `regex` cannot disagree.
    # Stored counts bring theirs, so that they stay usable when Unicode grows.
    pattern = stored[0].splitting.get("pattern", "") if stored else current_pattern()
    splitting = {
        "normalize": options.normalize,
        "analysers": list(map(analyser_name, options.analysers)),
        "pattern": PackedPattern(pattern),
    }
    for words in stored:
        if options.sample < 1 or options.weight_field:
            raise BeamTokError(f"{words.folder} holds counts, not records: give --sample or --weight-field to `count`")
        for name, label in {"normalize": "--normalize", "analysers": "--analyser", "pattern": "word split"}.items():
            if (found := words.splitting.get(name)) != splitting[name]:
                shown = (
                    ""
                    if name == "pattern"
                    else f" ({', '.join(found) or 'none' if isinstance(found, list) else found})"
                )
                raise BeamTokError(f"{words.folder} was counted with another {label}{shown}: match it, or count again")
    try:
        read_pattern(pattern)
    except ValueError:
        raise BeamTokError(f"{stored[0].folder} was counted with another word split: count again") from None
    return splitting


def _weigh_files(_impulse: bytes, weights: list[tuple[str, str, float]]) -> Weights:
    named = [(paths_named(path) + counts_named(path), name, factor) for path, name, factor in weights]
    named.sort(key=lambda item: -len(item[0]))  # where two names reach a file, the narrower one wins
    return {storage.printable(path): (name, factor) for paths, name, factor in named for path in paths}


def _add_words(
    counter: WordCounter, batch: Batch, options: CountOptions, splitting: Splitting, weights: Weights
) -> Iterator[tuple[str, Any]]:
    """Also yields notes for `_check`: each slice's receipt under its source, and the rest under ""."""
    records = batch.records
    scaled, weights_used = _weigh_records(records, options.weight_field or "source", weights)
    left_out = 0
    if "word" in records.schema.names and "text" not in records.schema.names:
        counter.add(Texts.from_arrow(records["word"]).spans, records["count"].to_numpy() * scaled)
    else:
        texts = normalise(Texts.from_arrow(records["text"]), splitting["normalize"])
        if options.sample < 1:
            kept = np.flatnonzero(in_sample(texts, options.sample))
            left_out, texts = texts.number - len(kept), texts.select(kept)
            scaled = scaled if isinstance(scaled, int) else scaled[kept]
        counter.add_pieces(WordSplitter(splitting["pattern"], options.analysers), texts, scaled)
        if batch.origin is None:
            first = batch.rejects[0].reason if batch.rejects else ""
            yield "the collection", (0, Receipt(len(batch), len(batch.rejects), first), 0)
        elif batch.receipt:
            source, rate = batch.origin.shard.source, batch.settings["max_reject_rate"]
            if batch.receipt.failure:  # nothing can come of this run, so do not read on
                raise BeamTokError(batch.receipt.problem(source, rate))
            yield source, (batch.origin.number, batch.receipt, rate)
    if left_out or options.weights:
        yield "", (left_out, weights_used)


def _weigh_records(records: pa.RecordBatch, field: str, weights: Weights) -> tuple[np.ndarray | int, set[str]]:
    if not weights:
        return WEIGHT_SCALE, set()
    column = converted(records[field], pa.string()).dictionary_encode(null_encoding="encode")
    found = [weights.get(value, ("", 1)) for value in column.dictionary.to_pylist()]
    scaled = np.array([round(factor * WEIGHT_SCALE) for _, factor in found], np.int64)
    return scaled[column.indices.to_numpy()], {name for name, _ in found}


def _check(group: tuple[str, Iterable[Any]], options: CountOptions) -> dict[str, int]:
    source, notes = group[0], list(group[1])
    if not source:
        for name, _ in options.weights:
            if not any(name in used for _, used in notes):
                what = f"value of {options.weight_field!r}" if options.weight_field else "input"
                raise BeamTokError(f"--weight names {name!r}, which is no {what} here")
        return {"left_out": sum(left_out for left_out, _ in notes)}
    receipt = functools.reduce(Receipt.then, (receipt for _, receipt, _ in sorted(notes)))
    if problem := receipt.problem(source, notes[0][2]):
        raise BeamTokError(problem)
    return {"records": receipt.records, "rejects": receipt.rejects}


def _to_dicts(parcel: Parcel) -> list[dict[str, Any]]:
    return [{"word": word, "count": count} for word, count in parcel.open().to_dict().items()]
