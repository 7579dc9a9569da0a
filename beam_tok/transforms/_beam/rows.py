"""Shows batches to the user as rows. Beam makes the rows only if some step consumes them."""

import pickle
from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby, pairwise, repeat
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.typehints.batch import BatchConverter
from apache_beam.typehints.row_type import RowTypeConstraint
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import HomogeneousWindowedBatch, WindowedValue

from beam_tok.corpus.batch import Batch, TokenSettings
from beam_tok.corpus.receipts import Reject
from beam_tok.errors import BeamTokError
from beam_tok.transforms._beam.elements import row_name
from beam_tok.transforms._beam.lineage import Fields, Records, Words, remember
from beam_tok.transforms._beam.runners import passes_rows_in_bulk

ToTable = Callable[[Any], pa.RecordBatch]  # It gives the columns of a batch or a parcel.
_ROWS_AT_ONCE = 256


def show_rows(bulk: beam.PCollection, fields: Fields, to_table: ToTable, lineage: Records | Words) -> beam.PCollection:
    show = _ShowRowsLazily if passes_rows_in_bulk(bulk) else _ShowRows
    return remember(bulk | "Rows" >> beam.ParDo(show(fields, to_table)), lineage)


def show_records(records: Records, fields: Fields, *, with_rejects: bool) -> Any:
    """The rows of the batches. With `with_rejects`, the result is a pair of the rows and the rejects."""
    kept = {row_name(name): kind for name, kind in records.kept.items()}
    if len(kept) < len(records.kept) or any(name not in records.kept and name in fields for name in kept):
        raise BeamTokError(f"two of these columns would have one name in a row: {', '.join(fields | records.kept)}")
    rows = show_rows(records.batches, fields | kept, _to_table, records)
    if not with_rejects:
        return rows
    rejects = [
        batches | f"Rejects{number}" >> beam.FlatMap(lambda batch: batch.rejects).with_output_types(Reject)
        for number, batches in enumerate((records.batches, *records.accounts))
        if batches.windowing == records.batches.windowing
    ]
    return rows, rejects[0] if len(rejects) == 1 else rejects | "AllRejects" >> beam.Flatten()


def stamp_of(token_settings: TokenSettings) -> str:
    """A row's `tokenizer` field. It says how the row was encoded, so WriteTokens still knows after a user's step.

    >>> stamp_of(TokenSettings("0123abcd", bos=None, eos=2, specials="text"))
    '0123abcd+eos=2'
    """
    ids = [
        f"+{name}={index}"
        for name, index in (("bos", token_settings.bos), ("eos", token_settings.eos))
        if index is not None
    ]
    return token_settings.tokenizer + "".join(ids) + "+parse" * (token_settings.specials == "parse")


def parse_stamp(stamp: str) -> TokenSettings:
    tokenizer, *flags = stamp.split("+")  # Parse a row's `tokenizer` field. This is the inverse of `stamp_of`.
    try:
        ids = {name: int(index) for name, index in (flag.split("=") for flag in flags if flag != "parse")}
    except ValueError:
        raise BeamTokError(f"a row's field 'tokenizer' is {stamp!r}, which is not what Encode gives") from None
    return TokenSettings(tokenizer, ids.get("bos"), ids.get("eos"), "parse" if "parse" in flags else "text")


def _to_table(batch: Batch) -> pa.RecordBatch:
    table = batch.records.rename_columns(list(map(row_name, batch.records.schema.names)))
    return (
        table.append_column("tokenizer", pa.repeat(stamp_of(batch.token_settings), len(table)))
        if batch.token_settings
        else table
    )


class _RowMaker:
    """Makes rows a few at a time, so that they are freed before the garbage collector has to walk them."""

    def __init__(self, bulk: Any, to_table: ToTable) -> None:
        self._table = cache(lambda: to_table(bulk))
        self._start, self._values = 0, list[tuple[Any, ...]]()  # These are the values of the latest rows.

    def rows(self, first: int, last: int) -> Iterator[beam.Row]:
        names, new_row = self._table().schema.names, beam.Row.__new__
        while first < last:
            if not 0 <= first - self._start < len(self._values):
                columns = self._table()[first : first + _ROWS_AT_ONCE].columns
                self._start, self._values = first, list(zip(*map(_to_list, columns), strict=True))
            for values in (taken := self._values[first - self._start : last - self._start]):
                row = new_row(beam.Row)
                row.__dict__ = dict(zip(names, values))  # noqa: B905  # Calling the class would copy the dict twice.
                yield row
            first += len(taken)


def _to_list(column: pa.Array) -> list[Any]:
    """Like `to_pylist`, but several times faster for ids, counts and strings."""
    if not column.null_count:
        if column.type in (pa.int32(), pa.string()):
            return column.to_numpy(zero_copy_only=False).tolist()
        if column.type == pa.list_(pa.int32()):
            items, edges = _to_list(column.flatten()), column.offsets.to_numpy()
            return [items[start:end] for start, end in pairwise((edges - edges[0]).tolist())]
    return column.to_pylist()


class _RowRun:
    """A range of a batch's rows. The `beam.Row` objects are made each time that a later step consumes them."""

    def __init__(self, maker: _RowMaker, first: int, last: int) -> None:
        self.maker, self.first, self.last = maker, first, last


class _RowRunConverter(BatchConverter):
    def explode_batch(self, run: _RowRun) -> Iterator[beam.Row]:
        return run.maker.rows(run.first, run.last)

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
    def __init__(self, fields: Fields, to_table: ToTable) -> None:
        self._row_type = RowTypeConstraint.from_fields(list(fields.items()))
        self._to_table = to_table

    def infer_output_type(self, _input_type: Any) -> Any:
        return self._row_type

    def process(  # type: ignore[no-untyped-def]  # Beam would take a return hint as the rows' type.
        self, bulk: Any, place: Any = beam.DoFn.WindowedValueParam
    ):
        times = getattr(bulk, "timestamps", None) or repeat(place.timestamp_micros)
        for row, time in zip(_RowMaker(bulk, self._to_table).rows(0, len(bulk)), times, strict=False):
            yield WindowedValue(row, Timestamp(micros=time), place.windows, place.pane_info)


class _ShowRowsLazily(_ShowRows):
    def get_output_batch_type(self, _input_type: Any) -> type:
        return _RowRun

    @beam.DoFn.yields_batches
    def process(self, bulk: Any, place: Any = beam.DoFn.WindowedValueParam):  # type: ignore[no-untyped-def]
        maker, first = _RowMaker(bulk, self._to_table), 0
        runs = [
            (Timestamp(micros=time), len(list(run))) for time, run in groupby(getattr(bulk, "timestamps", None) or ())
        ]
        for time, size in runs or [(place.timestamp, len(bulk))]:
            yield HomogeneousWindowedBatch.of(_RowRun(maker, first, first + size), time, place.windows, place.pane_info)
            first += size


class _BatchCoder(beam.coders.Coder):
    """Pickles batches.

    It estimates a batch's size without pickling, because Beam samples sizes even between fused steps.
    """

    def encode(self, batch: Batch) -> bytes:
        return pickle.dumps(batch, pickle.HIGHEST_PROTOCOL)

    def decode(self, data: bytes) -> Batch:
        return pickle.loads(data)

    def estimate_size(self, batch: Batch) -> int:
        return batch.records.nbytes

    def to_type_hint(self) -> type:
        return Batch


beam.coders.registry.register_coder(Batch, _BatchCoder)
