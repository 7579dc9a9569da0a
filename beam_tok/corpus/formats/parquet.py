"""Parquet as input: a record is a row."""

import math
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beam_tok.corpus.batch import Parsed
from beam_tok.corpus.columns import Survey, Types
from beam_tok.corpus.formats.columnar import read_table, survey_table
from beam_tok.corpus.shards import Slice
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions
from beam_tok.text.texts import BATCH_SIZE

_MOST_SLICES_PER_GROUP = (
    4  # At most this many slices share a row group, because each must decode all the rows before its own.
)
_MOST_ROWS = 16_384
_MOST_DECODED = 16 * BATCH_SIZE


def survey(file: BinaryIO, piece: Slice, options: ReadOptions) -> Iterator[Survey]:
    parquet = pq.ParquetFile(file)
    return survey_table(parquet.schema_arrow, partial(_rows_of, file, parquet, piece), options)


def read(file: BinaryIO, piece: Slice, options: ReadOptions, kept: Types) -> Iterator[Parsed]:
    parquet = pq.ParquetFile(
        file,
        buffer_size=1 << 20,
        pre_buffer=False,
        page_checksum_verification=True,
        binary_type=pa.large_binary(),
    )
    return read_table(parquet.schema_arrow, partial(_rows_of, file, parquet, piece), options, kept)


def _rows_of(
    file: BinaryIO, parquet: pq.ParquetFile, piece: Slice, names: list[str]
) -> Iterator[tuple[int, pa.RecordBatch]]:
    groups = [parquet.metadata.row_group(group) for group in range(parquet.num_row_groups)]
    ways = min(_MOST_SLICES_PER_GROUP, math.ceil(piece.of / max(len(groups), 1)))
    first_share, last_share = (len(groups) * ways * (piece.number + step) // piece.of for step in (0, 1))
    group_start = 0
    for number, group in enumerate(groups):
        first, last = (
            group.num_rows * min(max(share - number * ways, 0), ways) // ways for share in (first_share, last_share)
        )
        if first < last:
            step = _rows_at_a_time(file, parquet, number, names)
            at = 0
            for rows in parquet.iter_batches(step, [number], names, use_threads=False):
                if at + len(rows) > first:
                    yield group_start + max(at, first), rows[max(first - at, 0) : last - at]
                at += len(rows)
                if at >= last:
                    break
            if at < last:
                raise BeamTokError("it has fewer rows than its footer says")
        group_start += group.num_rows


def _rows_at_a_time(file: BinaryIO, parquet: pq.ParquetFile, number: int, names: list[str]) -> int:
    """How many rows of a row group to decode at once.

    The stored size is not a safe guide, because a dictionary stores a long text once however many rows repeat it.
    """
    group = parquet.metadata.row_group(number)
    usual_size = largest_size = 1.0  # Both are estimates of one row's size in bytes.
    for chunk in map(group.column, range(group.num_columns)):
        if any(chunk.path_in_schema == name or chunk.path_in_schema.startswith(f"{name}.") for name in names):
            usual_size += max(chunk.total_uncompressed_size, 8 * chunk.num_values) / group.num_rows
            longest = 0
            if chunk.total_uncompressed_size * chunk.num_values <= _MOST_DECODED or chunk.physical_type != "BYTE_ARRAY":
                continue
            if "DELTA_BYTE_ARRAY" in chunk.encodings:  # Each value may repeat all of the one before it.
                longest = min(chunk.total_uncompressed_size, 1 << 20)
            elif chunk.has_dictionary_page:
                longest = _longest_in_dictionary(file, parquet, number, chunk.path_in_schema)
            largest_size += longest * chunk.num_values / group.num_rows
    return max(1, int(min(BATCH_SIZE / usual_size, _MOST_DECODED / largest_size, _MOST_ROWS)))


def _longest_in_dictionary(file: BinaryIO, parquet: pq.ParquetFile, number: int, path: str) -> int:
    """The length of the longest value in a column's dictionary page.

    When Arrow reads a column as a dictionary, the first batch that is not all null comes with every entry.
    """
    reader = pq.ParquetFile(
        file, metadata=parquet.metadata, read_dictionary=[path], buffer_size=1 << 20, pre_buffer=False
    )
    for rows in reader.iter_batches(64, [number], [path], use_threads=False):
        values = rows.column(0)
        while values.type.num_fields:
            values = values.field(0) if pa.types.is_struct(values.type) else values.values
        if not pa.types.is_dictionary(values.type):
            return 0
        if len(values.dictionary):
            return pc.max(pc.binary_length(values.dictionary)).as_py()
    return 0
