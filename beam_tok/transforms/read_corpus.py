"""ReadCorpus: files to records."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics

from beam_tok import storage
from beam_tok.corpus.batch import Batch
from beam_tok.corpus.columns import Types, common_types, storable
from beam_tok.corpus.reading import read_slice, survey_slice
from beam_tok.corpus.shards import Shard, Slice, absolute, find_shards, slices_of
from beam_tok.dataset import ledger
from beam_tok.dataset.parts import kept_types
from beam_tok.errors import BeamTokError
from beam_tok.jit.threads import one_ahead
from beam_tok.options import ReadOptions
from beam_tok.transforms._beam.rows import Records, show_records
from beam_tok.transforms._beam.runners import require_reachable

_LARGE_ARCHIVE = 2 << 20


class ReadCorpus(beam.PTransform):
    """Read files, folders or globs as rows of `id`, `text`, `source` and any `keep_columns`.

    `options` are those of `ReadOptions`. With `with_rejects`, the result is a pair: the rows, and
    a `Reject` for each record that could not be read.
    """

    def __init__(
        self,
        inputs: storage.PathLike | Iterable[storage.PathLike],
        *,
        with_rejects: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        self.inputs, self.options, self.with_rejects = input_names(inputs), ReadOptions(**options), with_rejects
        self.digest = True

    def expand(self, begin: beam.pvalue.PBegin) -> Any:
        require_reachable(begin.pipeline, *self.inputs)
        # Workers list the files, so the graph is the same size for any number of them.
        shards = begin | beam.Impulse() | "List" >> beam.Map(_list_shards, self.inputs, self.options)
        return read_shards(shards, self.options, digest=self.digest, with_rejects=self.with_rejects)


def input_names(inputs: storage.PathLike | Iterable[storage.PathLike]) -> list[str]:
    if not (names := [absolute(name) for name in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]):
        raise BeamTokError("at least one input is needed")
    return names


def read_shards(
    shards: beam.PCollection,
    options: ReadOptions,
    *,
    digest: bool = True,
    with_rejects: bool = False,
    dataset: str | None = None,
) -> Any:
    """Rows, from a collection of one list of shards. Kept columns take the types that `dataset` has for them."""
    slices = (
        shards
        | "Slice" >> beam.FlatMap(_number_slices, options)
        | "Deal" >> beam.GroupByKey()
        | "Unnumber" >> beam.FlatMap(lambda numbered: numbered[1])
    )
    kept: Any = {}
    if options.keep_columns:
        found = slices | "Survey" >> beam.Map(survey_slice, options) | "Unify" >> beam.CombineGlobally(common_types)
        kept = beam.pvalue.AsSingleton(found | "Settle" >> beam.Map(_settle_types, options, dataset))
    batches = slices | "Read" >> beam.FlatMap(_read, options, kept, digest).with_output_types(Batch)
    records = Records(batches, {name: str if name == "text" else Any for name in options.keep_columns}, from_files=True)
    return show_records(records, {"id": str, "text": str, "source": str}, with_rejects=with_rejects)


def _list_shards(_impulse: bytes, inputs: list[str], options: ReadOptions) -> list[Shard]:
    return find_shards(inputs, options)


def _number_slices(shards: list[Shard], options: ReadOptions) -> Iterator[tuple[int, Any]]:
    # Work is dealt in turn, so neighbours in this order should take equally long.
    by_size = sorted(shards, key=lambda shard: -shard.size)
    return enumerate(piece for shard in by_size for piece in slices_of(shard, options))


def _settle_types(found: Types, options: ReadOptions, dataset: str | None) -> Types:
    if dataset and (settings := ledger.read_settings(dataset)):
        stored = kept_types(settings)
        for name, kind in common_types([found, stored]).items():
            if stored[name] != pa.string() and kind != common_types([stored])[name]:
                raise BeamTokError(
                    f"column {name!r} is {stored[name]} in {dataset}, which cannot hold the new input's {found[name]}: "
                    "pass --overwrite to encode everything with a type that holds both"
                )
        return stored
    for name in options.keep_columns:
        if name not in found:
            raise BeamTokError(f"no input has the column {name!r}")
    return {name: storable(found[name]) for name in options.keep_columns}


def _read(piece: Slice, options: ReadOptions, kept: Types, digest: bool) -> Iterator[Batch]:
    batches = read_slice(piece, options, kept, digest=digest)
    # An archive cannot be divided among workers, but it can be unpacked on one core and used on another.
    for batch in one_ahead(batches) if piece.shard.compression and piece.shard.size > _LARGE_ARCHIVE else batches:
        Metrics.counter("beam_tok", "records_read").inc(len(batch))
        Metrics.counter("beam_tok", "records_rejected").inc(len(batch.rejects))
        yield batch
