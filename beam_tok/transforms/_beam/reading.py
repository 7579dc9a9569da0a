"""The steps that read a list of shards as batches."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics

from beam_tok import storage
from beam_tok.corpus.batch import Batch
from beam_tok.corpus.columns import Survey, Types, common_types, merge_surveys, storable
from beam_tok.corpus.finding import absolute
from beam_tok.corpus.reading import read_slice, survey_slice
from beam_tok.corpus.shards import Listing, Slice, slices_of
from beam_tok.dataset.settings import read_settings
from beam_tok.errors import BeamTokError
from beam_tok.jit.threads import one_ahead
from beam_tok.options import ReadOptions
from beam_tok.transforms._beam.lineage import Files, Records

Inputs = storage.PathLike | Iterable[storage.PathLike]
_LARGE_ARCHIVE = 2 << 20


def input_names(inputs: Inputs) -> list[str]:
    if not (names := [absolute(name) for name in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]):
        raise BeamTokError("at least one input is needed")
    return names


def read_listing(
    listing: beam.PCollection,
    options: ReadOptions,
    *,
    digest: bool = True,
    give_up_early: bool = True,
    dataset: str | None = None,
) -> Records:
    """Add the steps that read the files in `listing`, a collection of one Listing.

    If the rows will be added to an existing `dataset`, the kept columns are read in that dataset's types.
    """
    slices = (
        listing
        | "Slice" >> beam.FlatMap(_number_slices, options)
        | "Deal" >> beam.GroupByKey()
        | "Unnumber" >> beam.FlatMap(lambda numbered: numbered[1])
    )
    types: Any = {}
    if options.keep_columns:
        found = slices | "Survey" >> beam.Map(survey_slice, options) | "Unify" >> beam.CombineGlobally(merge_surveys)
        types = beam.pvalue.AsSingleton(found | "Settle" >> beam.Map(_settle_types, options, dataset))
    batches = slices | "Read" >> beam.FlatMap(_read, options, types, digest, give_up_early).with_output_types(Batch)
    kept = {name: str if name == "text" else Any for name in options.keep_columns}
    return Records(batches, kept, Files(listing, options, types))


def _number_slices(listing: Listing, options: ReadOptions) -> Iterator[tuple[int, Any]]:
    # Slices are dealt to the workers in turn, so sorting them by file size gives the workers about equal work.
    by_size = sorted(listing.shards, key=lambda shard: -shard.size)
    return enumerate(piece for shard in by_size for piece in slices_of(shard, options))


def _settle_types(found: Survey, options: ReadOptions, dataset: str | None) -> Types:
    if dataset and (settings := read_settings(dataset)):
        stored = {field.name: field.type for field in settings.kept}
        for name, kind in merge_surveys([found, Survey({n: stored[n] for n in found.types})]).types.items():
            if stored[name] != pa.string() and kind != common_types([stored])[name]:
                raise BeamTokError(
                    f"column {name!r} is {stored[name]} in {dataset}, which cannot hold the new input's values: "
                    "pass `overwrite` to encode everything with a type that holds both"
                )
        return stored
    for name in options.keep_columns:
        if name not in found.types:
            raise BeamTokError(f"no readable record has the column {name!r} that `keep_columns` names")
    return {name: storable(found.types[name]) for name in options.keep_columns}


def _read(piece: Slice, options: ReadOptions, kept: Types, digest: bool, give_up_early: bool) -> Iterator[Batch]:
    batches = read_slice(piece, options, kept, digest=digest, give_up_early=give_up_early)
    # A compressed file cannot be split among workers, but one core can unpack it while another uses the batches.
    for batch in one_ahead(batches) if piece.shard.compression and piece.shard.size > _LARGE_ARCHIVE else batches:
        Metrics.counter("beam_tok", "records_read").inc(len(batch))
        Metrics.counter("beam_tok", "records_rejected").inc(len(batch.rejects))
        yield batch
