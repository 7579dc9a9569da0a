"""Arrow's IPC files and streams, which is how `datasets` saves its rows. A record is a row."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa

from beam_tok.corpus.batch import Parsed
from beam_tok.corpus.columns import Survey, Types
from beam_tok.corpus.formats.columnar import Rows, read_table, survey_table
from beam_tok.corpus.shards import Shard, Slice
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions

_FILE_START, _STREAM_END = b"ARROW1", b"\xff\xff\xff\xff\0\0\0\0"
_MOST_ROWS = 16_384


def read(file: BinaryIO, piece: Slice, options: ReadOptions, kept: Types) -> Iterator[Parsed]:
    return read_table(*_open(file, piece.shard), options, kept)


def survey(file: BinaryIO, piece: Slice, options: ReadOptions) -> Iterator[Survey]:
    return survey_table(*_open(file, piece.shard), options)


def _open(file: Any, shard: Shard) -> tuple[pa.Schema, Rows]:
    buffered = io.BufferedReader(file)
    if buffered.peek().startswith(_FILE_START):
        reader = pa.ipc.open_file(buffered)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        batches = reader = pa.ipc.open_stream(buffered)
        _require_whole_stream(shard)

    def rows_of(names: list[str]) -> Iterator[tuple[int, pa.RecordBatch]]:
        position = 0
        for batch in batches:
            wanted = batch.select(names)
            for column in wanted.columns:
                _validate(column)
            for first in range(0, len(batch), _MOST_ROWS):
                yield position + first, wanted[first : first + _MOST_ROWS]
            position += len(batch)

    return reader.schema, rows_of


def _require_whole_stream(shard: Shard) -> None:
    """Arrow would take a stream that is cut between two batches for a shorter one."""
    with shard.open() as file:
        file.seek(max(shard.size - len(_STREAM_END), 0))
        if file.read() != _STREAM_END:
            raise BeamTokError("it is cut short: it lacks the mark that ends an Arrow stream")


def _validate(column: pa.Array) -> None:
    """Arrow trusts a file's offsets unless it is told to check them. Text is checked as UTF-8 later, row by row."""
    as_bytes = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary()}.get(column.type)
    (column.view(as_bytes) if as_bytes else column).validate(full=True)
