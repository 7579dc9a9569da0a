"""The steps that turn collections of records, or of counted words, into one table of words."""

from dataclasses import replace
from itertools import chain
from typing import Any

import apache_beam as beam
import pyarrow as pa

from beam_tok import storage
from beam_tok.corpus.batch import Batch
from beam_tok.dataset import counts
from beam_tok.errors import BeamTokError
from beam_tok.jobs.counting import add_words, check_and_sum
from beam_tok.jobs.weights import find_weights, has_targets, measure, settle_targets, weighted_paths
from beam_tok.options import CountOptions, ReadOptions, analyser_name
from beam_tok.tables.weighting import unscaled
from beam_tok.text.analysers import require_installed
from beam_tok.text.packed_pattern import PackedPattern
from beam_tok.text.pattern import BYTE_LEVEL_PATTERN, is_our_pattern, newest_of
from beam_tok.training.counting import TextRules, pattern_for
from beam_tok.transforms._beam.elements import value_of
from beam_tok.transforms._beam.gather import gather
from beam_tok.transforms._beam.guard import in_global_window
from beam_tok.transforms._beam.lineage import Records, Words, lineage_of, look_upstream
from beam_tok.transforms._beam.reading import read_listing
from beam_tok.transforms._beam.records import text_records
from beam_tok.transforms._beam.sampling import draw_sample
from beam_tok.transforms._beam.shipping import send_extras
from beam_tok.transforms._beam.tally import Tally

WORD_FIELDS = {"word": str, "count": int}


def words_upstream(rows: beam.PCollection) -> list[Words]:
    """The lineage of each CountWords or ReadCounts that these rows come from. It is empty if the rows are records."""
    found = look_upstream(rows).found
    words = [own for own in found if isinstance(own, Words)]
    if words and len(words) < len(found):
        raise BeamTokError("one collection mixes counted words with records: give them as a tuple of two collections")
    return words


def counted_with(inputs: list[beam.PCollection]) -> CountOptions | None:
    """The options of the CountWords that all these rows come from, if there is one."""
    found = words_upstream(inputs[0]) if len(inputs) == 1 else []
    return found[0].options if len(found) == 1 else None


def table_of(rows: beam.PCollection, options: CountOptions) -> Words:
    """The word table for rows from CountWords. If a user's step has come in between, the rows are summed again."""
    if isinstance(words := lineage_of(rows), Words):
        return words
    return count_all([rows], replace(options, sample=1, weights=(), weight_field=None), "text")


def count_all(
    inputs: list[beam.PCollection],
    options: CountOptions,
    text_field: str,
    rules: TextRules | None = None,
    stage: str = "",
) -> Words:
    """`rules` replace those that the options imply. A second count in one transform needs a `stage`, for its labels."""
    pipeline, upstream = inputs[0].pipeline, [words_upstream(rows) for rows in inputs]
    earlier = [words for found in upstream for words in found]
    if all(upstream) and text_field != "text":
        raise BeamTokError("these words are counted already, so `text_field` does not apply")
    if rules and earlier:
        raise BeamTokError(f"{earlier[0].name} holds counts, but `base` and `phrases` split text anew: give the text")
    splitting = _agree_on_splitting(earlier, options)
    sources = []
    for number, (rows, found) in enumerate(zip(inputs, upstream, strict=True)):
        if not rows.is_bounded:
            raise BeamTokError("words can be counted only in a bounded collection, not in a stream")
        label = f"{stage}Gather{number}"
        sources += [_word_batches(rows, found, label)] if found else _text_batches(rows, options, text_field, label)
    sources = [in_global_window(batches, f"{stage}Unwindow{number}") for number, batches in enumerate(sources)]

    weights = _weights_for(inputs, sources, options, stage) if options.weights else {}
    sample = draw_sample(sources) if rules and not stage else None
    rules = rules or TextRules.of(options, splitting["pattern"])
    tally = Tally(add_words, options, rules, weights, max_memory=int(options.max_memory), finish=unscaled)
    parcels, notes = tuple(sources) | f"{stage}Words" >> tally
    sides = map(beam.pvalue.AsIter, [*notes, *(words.totals for words in earlier)])
    totals = (
        pipeline
        | f"{stage}BeginTotals" >> beam.Impulse()
        | f"{stage}Totals" >> beam.Map(check_and_sum, options, *sides)
    )
    return Words("the output of CountWords", splitting, totals, options, parcels, sample)


def require_same_parsing(words: Words, options: CountOptions) -> None:
    if (parsed := words.splitting.get("parsed_tokens", [])) != options.parsed_tokens:
        how = f"`specials` parse, for the tokens {' '.join(parsed)}" if parsed else "special tokens as ordinary text"
        raise BeamTokError(f"{words.name} was counted with {how}: match that, or count again")


def _weights_for(
    inputs: list[beam.PCollection], sources: list[beam.PCollection], options: CountOptions, stage: str
) -> Any:
    """A side input of the Weights. Target shares take a first pass over the `sources`, which are all the batches."""
    start, paths = inputs[0].pipeline | f"{stage}BeginWeigh" >> beam.Impulse(), weighted_paths(options)
    upstream = (own for rows in inputs for own in look_upstream(rows).found if isinstance(own, Records))
    listings = (beam.pvalue.AsSingleton(own.files.listing) for own in upstream if own.files)
    find = beam.Map(
        lambda _impulse, *own: find_weights(options, paths, chain(*(shards for shards, _ in own))), *listings
    )
    found = start | f"{stage}Weigh" >> find
    if not has_targets(options):
        return beam.pvalue.AsSingleton(found)
    unedited = [own for own in map(lineage_of, inputs) if isinstance(own, Records) and not own.edited]
    sizes = []
    for number, batches in enumerate(sources):
        # Files are read a second time, because the runner would otherwise hold all their text until the pass is over.
        for files in (own.files for own in unedited if own.files and own.batches is batches):
            batches = files.listing | f"{stage}Reread{number}" >> _Reread(files.reading)
        sizes.append(batches | f"{stage}Size{number}" >> beam.Map(measure, options, beam.pvalue.AsSingleton(found)))
    settle = beam.Map(
        lambda weights, *sizes: settle_targets(options, weights, chain(*sizes)), *map(beam.pvalue.AsIter, sizes)
    )
    return beam.pvalue.AsSingleton(found | f"{stage}Settle" >> settle)


class _Reread(beam.PTransform):
    def __init__(self, reading: ReadOptions) -> None:
        super().__init__()
        self._reading = reading

    def expand(self, listing: beam.PCollection) -> beam.PCollection:
        return read_listing(listing, self._reading, digest=False).batches


def _text_batches(rows: beam.PCollection, options: CountOptions, text_field: str, label: str) -> list[beam.PCollection]:
    require_installed(options.analysers)
    send_extras(rows.pipeline, options.analysers)
    records = text_records(rows, text_field=text_field, id_field=None, keep=options.weight_columns, label=label)
    accounts = (own | f"{label}Account{n}" >> beam.Map(Batch.without_rows) for n, own in enumerate(records.accounts))
    return [records.batches, *accounts]


def _word_batches(rows: beam.PCollection, upstream: list[Words], label: str) -> beam.PCollection:
    if (words := lineage_of(rows)) and words.batches:
        return words.batches
    source = storage.printable(upstream[0].name) if len(upstream) == 1 else ""

    def to_batch(elements: list[Any], _timestamps: list[int]) -> Batch:
        try:
            table = counts.checked(
                pa.record_batch({name: [value_of(e, name) for e in elements] for name in WORD_FIELDS})
            )
        except (pa.ArrowException, OverflowError) as error:
            raise BeamTokError(f"rows of `word` and `count` must hold text and whole numbers: {error}") from None
        return Batch(table.append_column("source", pa.repeat(source, len(table))))

    return gather(rows, to_batch, lambda _element: 64, label)


def _agree_on_splitting(earlier: list[Words], options: CountOptions) -> dict[str, Any]:
    # The launcher fixes the word split, so that workers with another version of `regex` cannot disagree.
    # Stored counts bring their own split, so that they stay usable when Unicode grows.
    pattern: str | None = pattern_for(options)
    patterns: set[str] = set()
    for words in earlier:
        patterns.add(own := words.splitting.get("pattern", ""))
        if (own == BYTE_LEVEL_PATTERN) != options.byte_level:
            how = "without" if options.byte_level else "with"
            raise BeamTokError(f"{words.name} was counted {how} `byte_level`: match that, or count again")
        if not (pattern := newest_of(patterns)) or not (options.byte_level or is_our_pattern(own)):
            raise BeamTokError(f"{words.name} was counted with another word split: count again")
    splitting = {
        "normalize": options.normalize,
        "analysers": list(map(analyser_name, options.analysers)),
        "parsed_tokens": options.parsed_tokens,
        "pattern": PackedPattern(pattern),
    }
    for words in earlier:
        if options.sample < 1 or options.weight_field:
            raise BeamTokError(f"{words.name} holds counts, not records: give `sample` or `weight_field` when counting")
        require_same_parsing(words, options)
        for name in ("normalize", "analysers"):
            if (found := words.splitting.get(name)) != splitting[name]:
                shown = (", ".join(found) or "none") if isinstance(found, list) else found
                raise BeamTokError(
                    f"{words.name} was counted with another `{name}` ({shown}): match it, or count again"
                )
    return splitting
