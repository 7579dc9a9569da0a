"""Writes and reads the two kinds of part: Parquet files of rows, and JSON Lines files of rejects."""

import base64
import contextlib
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beam_tok import storage
from beam_tok.corpus.receipts import Reject
from beam_tok.dataset.settings import FORMAT_VERSION
from beam_tok.dataset.staging import new_staged_file
from beam_tok.errors import BeamTokError, require_format

ORIGIN_KEY = b"beam_tok.origin"  # Under this key the footer says where the rows came from, for `verify --repair`.
_TOKENIZER_KEY, _VERSION_KEY = b"beam_tok.tokenizer", b"beam_tok.format_version"
_ROW_GROUP_SIZE = 16 << 20
_SUMMED = {"tokens": "token_count", "characters": "char_count", "unk": "unk_count", "fallback": "fallback_count"}


class StagedFile(NamedTuple):
    path: str
    size: int
    checksum: str


def parquet_writer(file: storage.NewFile, schema: pa.Schema, ids_column: str) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        pa.PythonFile(file, "w"),
        schema,
        compression="zstd",
        # Spark and DuckDB 1.4 cannot read some Parquet encodings, so only the dictionary and plain ones are used.
        use_dictionary=["source", f"{ids_column}.list.element"],
        write_statistics=[name for name in schema.names if name != ids_column],
        write_page_checksum=True,
        # With these sizes a page of ids is filled in one piece, so its buffer never has to grow.
        write_batch_size=1 << 17,
        data_page_size=500_000,
    )


class RowWriter:
    """Writes one Parquet part into a run's staging folder."""

    def __init__(self, staging: str, schema: pa.Schema, tokenizer: str) -> None:
        self._file = new_staged_file(staging, "parquet")
        marked = schema.with_metadata({_VERSION_KEY: str(FORMAT_VERSION), _TOKENIZER_KEY: tokenizer})
        self._parquet = parquet_writer(self._file, marked, "token_ids")
        self._pending: list[pa.RecordBatch] = []
        self._pending_size = 0

    def write(self, rows: pa.RecordBatch) -> None:
        self._pending.append(rows)
        self._pending_size += rows.nbytes
        if self._pending_size >= _ROW_GROUP_SIZE:
            self._flush()

    def close(self, origin: dict[str, Any]) -> StagedFile:
        self._flush()
        self._parquet.add_key_value_metadata({ORIGIN_KEY: json.dumps(origin)})
        self._parquet.close()
        return closed_file(self._file)

    def _flush(self) -> None:
        if self._pending:
            self._parquet.write_table(pa.Table.from_batches(self._pending))
        self._pending, self._pending_size = [], 0


class RejectWriter:
    def __init__(self, staging: str) -> None:
        self._file = new_staged_file(staging, "jsonl")

    def write(self, reject: Reject) -> None:
        content = {
            "source": reject.source,
            "position": reject.position,
            "reason": reject.reason,
            "preview": reject.raw[:200].decode("utf-8", "replace"),
            "raw_base64": base64.b64encode(reject.raw).decode(),
        }
        self._file.write(json.dumps(content, ensure_ascii=False).encode("utf-8", "backslashreplace") + b"\n")

    def close(self) -> StagedFile:
        return closed_file(self._file)


def count_rows(rows: pa.RecordBatch) -> dict[str, int]:
    return {"records": len(rows)} | {name: pc.sum(rows[column]).as_py() or 0 for name, column in _SUMMED.items()}


@contextlib.contextmanager
def open_part(path: str) -> Iterator[pq.ParquetFile]:
    """Open a Parquet part. Any damage that is found while it is open raises a BeamTokError with the part's path."""
    try:
        with storage.open_to_read(path) as file:
            parquet = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
            metadata = parquet.schema_arrow.metadata or {}
            if _TOKENIZER_KEY not in metadata:
                raise BeamTokError(f"{path} was not written by beam_tok")
            require_format(path, int(metadata[_VERSION_KEY]), FORMAT_VERSION)
            yield parquet
    except BeamTokError:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError) as error:
        raise BeamTokError(f"{path} cannot be read, or is damaged: {' '.join(str(error).split())}") from None


def tokenizer_of(parquet: pq.ParquetFile) -> str:
    return parquet.schema_arrow.metadata[_TOKENIZER_KEY].decode()


def rows_in(parquet: pq.ParquetFile, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
    """Read one row group at a time. A row group's size in bytes is bounded, unlike that of a fixed number of rows."""
    for group in range(parquet.num_row_groups):
        yield from parquet.read_row_group(group, columns, use_threads=False).to_batches()


def rejects_in(path: str) -> Iterator[Reject]:
    try:
        with storage.open_to_read(path) as file:
            for content in map(json.loads, file):
                raw = base64.b64decode(content["raw_base64"])
                yield Reject(content["source"], content["position"], content["reason"], raw)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise BeamTokError(f"{path} cannot be read, or is damaged: {error}") from None


def closed_file(file: storage.NewFile) -> StagedFile:
    file.close()
    return StagedFile(file.path, file.size, file.checksum)
