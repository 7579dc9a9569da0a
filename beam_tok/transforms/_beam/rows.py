"""Users see rows; our transforms pass Arrow batches.

Each transform returns a collection of rows that remembers the batches behind it. The next of our
transforms takes those directly, and Beam makes rows only if some other step consumes them.
"""

import logging
import pickle
from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby, repeat
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.typehints.batch import BatchConverter
from apache_beam.typehints.row_type import RowTypeConstraint
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import HomogeneousWindowedBatch, WindowedValue

from beam_tok.corpus.batch import Batch, Reject
from beam_tok.errors import BeamTokError

Fields = dict[str, Any]  # Python types, by name
_BEHIND = "_beam_tok_behind"


class Records(NamedTuple):
    batches: beam.PCollection  # of Batch
    kept: Fields
    from_files: bool = False


def behind(rows: beam.PCollection) -> Any:
    """What one of our transforms left behind these rows, or None if they are a user's own."""
    return getattr(rows, _BEHIND, None)


def show_rows(
    bulk: beam.PCollection, fields: Fields, to_dicts: Callable[[Any], list[dict[str, Any]]], hidden: Any
) -> beam.PCollection:
    # Beam's oldest runner, which DirectRunner may choose for a stream, cannot pass rows in bulk.
    runner = type(bulk.pipeline.runner).__name__
    oldest = runner == "BundleBasedDirectRunner" or (runner == "SwitchingDirectRunner" and not bulk.is_bounded)
    show = _ShowRows if oldest else _ShowRowsLazily
    rows = bulk | "Rows" >> beam.ParDo(show(fields, to_dicts))
    setattr(rows, _BEHIND, hidden)
    return rows


def show_records(records: Records, fields: Fields, *, with_rejects: bool) -> Any:
    """The rows of these batches; with `with_rejects`, a pair of them and the rejects."""
    stamp = "tokenizer" in fields

    def to_dicts(batch: Batch) -> list[dict[str, Any]]:
        # WriteTokens and TrainBpe account for bad input themselves. Any other step would lose it unseen.
        if problem := batch.problem(rejects_handled=with_rejects):
            raise BeamTokError(problem)
        if batch.origin and batch.receipt and batch.receipt.rejects and not with_rejects:
            left_out = batch.origin.shard.source, batch.receipt.rejects
            logging.getLogger("beam_tok").warning("%r: %d bad records left out; with_rejects gives them", *left_out)
        extra = {"tokenizer": stamp_of(batch.settings)} if stamp else {}
        return [record | extra for record in batch.records.to_pylist()]

    rows = show_rows(records.batches, fields | records.kept, to_dicts, records)
    if not with_rejects:
        return rows
    return rows, records.batches | "Rejects" >> beam.FlatMap(lambda batch: batch.rejects).with_output_types(Reject)


def stamp_of(settings: dict[str, Any]) -> str:
    """How a row was encoded, so that WriteTokens still knows after a user's own steps."""
    return settings["tokenizer"] + "+eos" * settings["eos"]


def settings_in(stamp: str) -> dict[str, Any]:
    return {"tokenizer": stamp.removesuffix("+eos"), "eos": stamp.endswith("+eos")}


class _RowRun:
    """Some rows that are not made until someone asks."""

    def __init__(self, make: Callable[[], list[dict[str, Any]]], first: int, last: int) -> None:
        self.make, self.first, self.last = make, first, last


class _RowRunConverter(BatchConverter):
    def explode_batch(self, run: _RowRun) -> Iterator[beam.Row]:
        return (beam.Row(**record) for record in run.make()[run.first : run.last])

    def get_length(self, run: _RowRun) -> int:
        return run.last - run.first

    def estimate_byte_size(self, _run: _RowRun) -> int:
        return 0


@BatchConverter.register(name="beam_tok")
def _converter_for(element_type: Any, batch_type: Any) -> BatchConverter:
    if batch_type is not _RowRun:
        raise TypeError("not beam_tok's rows")
    return _RowRunConverter(batch_type, element_type)


class _ShowRows(beam.DoFn):
    def __init__(self, fields: Fields, to_dicts: Callable[[Any], list[dict[str, Any]]]) -> None:
        self._row_type = RowTypeConstraint.from_fields(list(fields.items()))
        self._to_dicts = to_dicts

    def infer_output_type(self, _input_type: Any) -> Any:
        return self._row_type

    def process(  # type: ignore[no-untyped-def]  # Beam would take a return type for the element's
        self, bulk: Any, place: Any = beam.DoFn.WindowedValueParam
    ):
        times = getattr(bulk, "timestamps", None) or repeat(place.timestamp_micros)
        for record, time in zip(self._to_dicts(bulk), times, strict=False):
            yield WindowedValue(beam.Row(**record), Timestamp(micros=time), place.windows, place.pane_info)


class _ShowRowsLazily(_ShowRows):
    def get_output_batch_type(self, _input_type: Any) -> type:
        return _RowRun

    @beam.DoFn.yields_batches
    def process(self, bulk: Any, place: Any = beam.DoFn.WindowedValueParam):  # type: ignore[no-untyped-def]
        make = cache(lambda: self._to_dicts(bulk))
        runs = [
            (Timestamp(micros=time), len(list(run))) for time, run in groupby(getattr(bulk, "timestamps", None) or ())
        ]
        first = 0
        for time, size in runs or [(place.timestamp, len(bulk))]:
            yield HomogeneousWindowedBatch.of(_RowRun(make, first, first + size), time, place.windows, place.pane_info)
            first += size


class _BatchCoder(beam.coders.Coder):
    """Pickles, but does not pickle a fused batch just to sample its size."""

    def encode(self, batch: Batch) -> bytes:
        return pickle.dumps(batch, pickle.HIGHEST_PROTOCOL)

    def decode(self, data: bytes) -> Batch:
        return pickle.loads(data)

    def estimate_size(self, batch: Batch) -> int:
        return batch.records.nbytes

    def to_type_hint(self) -> type:
        return Batch


beam.coders.registry.register_coder(Batch, _BatchCoder)
