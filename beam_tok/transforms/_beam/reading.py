"""The steps that read a list of shards as batches."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from beam_tok.corpus.batch import Batch
from beam_tok.corpus.columns import Types, merge_surveys
from beam_tok.corpus.reading import survey_slice
from beam_tok.corpus.shards import Listing, Slice
from beam_tok.jobs.reading import batches_of, settle_types, slices_by_size
from beam_tok.options import ReadOptions
from beam_tok.transforms._beam.lineage import Files, Records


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
        types = beam.pvalue.AsSingleton(found | "Settle" >> beam.Map(settle_types, options, dataset))
    batches = slices | "Read" >> beam.FlatMap(_read, options, types, digest, give_up_early).with_output_types(Batch)
    kept = {name: str if name == "text" else Any for name in options.keep_columns}
    return Records(batches, kept, Files(listing, options, types))


def _number_slices(listing: Listing, options: ReadOptions) -> Iterator[tuple[int, Any]]:
    return enumerate(slices_by_size(listing.shards, options))


def _read(piece: Slice, options: ReadOptions, kept: Types, digest: bool, give_up_early: bool) -> Iterator[Batch]:
    for batch in batches_of(piece, options, kept, digest=digest, give_up_early=give_up_early):
        Metrics.counter("beam_tok", "records_read").inc(len(batch))
        Metrics.counter("beam_tok", "records_rejected").inc(len(batch.rejects))
        yield batch
