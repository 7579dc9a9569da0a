"""Writes encoded batches to files under `_tmp/`, where no reader looks."""

import base64
import contextlib
import json
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beam_tok import storage
from beam_tok.corpus.batch import Batch, Receipt, Reject
from beam_tok.corpus.columns import converted, fits
from beam_tok.corpus.shards import Slice
from beam_tok.dataset import ledger
from beam_tok.errors import BeamTokError
from beam_tok.options import TOKEN_COLUMNS

_ROW_GROUP_SIZE = 16 << 20
_SUMMED = {
    "tokens": "token_count",
    "characters": "char_count",
    "unk": "unk_count",
    "fallback": "fallback_count",
}
_UNKNOWN_KEPT = 100  # more than a marker lists, since a shard's parts are summed first


class Staged(NamedTuple):
    """Consecutive batches, written but not yet published."""

    origin: Slice | None
    first: int  # batch numbers
    last: int
    files: dict[str, storage.File]  # by "parquet" and "jsonl"
    counts: dict[str, int]
    unknown: dict[str, int]
    receipt: Receipt | None
    settings: ledger.Settings
    a_reason: str  # for one of its rejects


def _dataset_settings(batch: Batch) -> ledger.Settings:
    kept = pa.schema(field for field in batch.records.schema if field.name not in TOKEN_COLUMNS)
    return batch.settings | {
        "columns": {field.name: str(field.type) for field in kept},
        "schema": base64.b64encode(kept.serialize()).decode(),
    }


def kept_types(settings: ledger.Settings) -> dict[str, pa.DataType]:
    return {field.name: field.type for field in pa.ipc.read_schema(pa.py_buffer(base64.b64decode(settings["schema"])))}


def _conformed(batch: Batch, dataset: str) -> Batch:
    """Without a schema, a batch's own values gave its kept columns their types. The dataset's first batch decides."""
    records = batch.records
    if len(records.columns) == len(TOKEN_COLUMNS):
        return batch
    ledger.begin(dataset, _dataset_settings(batch))
    for name, kind in kept_types(ledger.read_settings(dataset) or {}).items():
        if name in records.schema.names and records[name].type != kind and fits(records[name], kind):
            with contextlib.suppress(pa.ArrowException):  # then the claim is refused, and says why
                records = records.set_column(records.schema.get_field_index(name), name, converted(records[name], kind))
    return replace(batch, records=records)


class Stager:
    """Writes batches as they come, and starts a new part wherever one cannot go on."""

    def __init__(self, dataset: str, staging: str) -> None:
        self._dataset, self._staging = dataset, staging
        self._claimed: ledger.Settings | None = None
        self._writer: _PartWriter | None = None

    def write(self, batch: Batch) -> Iterator[Staged]:
        if "tokenizer" not in batch.settings:
            raise BeamTokError("WriteTokens takes the output of Encode")
        if batch.origin is None:
            batch = _conformed(batch, self._dataset)
        if self._writer and not self._writer.continues(batch):
            yield from self.close()
        # Only rows bind a dataset to its settings, so that a first try that read none can be corrected.
        if len(batch) and (settings := _dataset_settings(batch)) != self._claimed:
            ledger.claim(self._dataset, settings)
            self._claimed = settings
        self._writer = self._writer or _PartWriter(self._staging, batch)
        self._writer.write(batch)
        if batch.receipt:
            yield from self.close()

    def close(self) -> Iterator[Staged]:
        if self._writer:
            staged, self._writer = self._writer.close(), None
            yield staged


class _PartWriter:
    def __init__(self, staging: str, first: Batch) -> None:
        self._stem = f"{staging}/{uuid.uuid4().hex}"
        self._first, self._last = first, first
        self._files: dict[str, BinaryIO] = {}
        self._parquet: pq.ParquetWriter | None = None
        self._pending: list[pa.RecordBatch] = []
        self._pending_size, self._a_reason = 0, ""
        self._counts = dict.fromkeys(ledger.COUNTS, 0)
        self._unknown: Counter[str] = Counter()

    def continues(self, batch: Batch) -> bool:
        same_shape = batch.settings == self._last.settings and batch.records.schema == self._last.records.schema
        in_turn = batch.origin is None or batch.number == self._last.number + 1
        return same_shape and batch.origin == self._last.origin and in_turn

    def write(self, batch: Batch) -> None:
        self._last = batch
        self._counts["records"] += len(batch.records)
        self._counts["rejects"] += len(batch.rejects)
        self._unknown.update(batch.unknown)
        if batch.rejects:
            self._a_reason = self._a_reason or batch.rejects[0].reason
            self._file("jsonl").write(b"".join(map(_reject_line, batch.rejects)))
        if len(batch.records):
            for name, column in _SUMMED.items():
                self._counts[name] += pc.sum(batch.records[column]).as_py()
            self._pending.append(batch.records)
            self._pending_size += batch.records.nbytes
        if self._pending_size >= _ROW_GROUP_SIZE:
            self._flush()

    def close(self) -> Staged:
        self._flush()
        if self._parquet:
            self._parquet.close()
        files = {}
        for kind, file in self._files.items():
            files[kind] = storage.File(f"{self._stem}-{kind}", file.tell(), 0)
            file.close()
        first, last, unknown = self._first, self._last, dict(self._unknown.most_common(_UNKNOWN_KEPT))
        return Staged(
            first.origin,
            first.number,
            last.number,
            files,
            self._counts,
            unknown,
            last.receipt,
            first.settings,
            self._a_reason,
        )

    def _file(self, kind: str) -> BinaryIO:
        if kind not in self._files:
            self._files[kind] = storage.open_to_write(f"{self._stem}-{kind}")
        return self._files[kind]

    def _flush(self) -> None:
        if not self._pending:
            return
        table = pa.Table.from_batches(self._pending)
        if not self._parquet:
            about = {"format_version": ledger.FORMAT_VERSION, "tokenizer": self._first.settings["tokenizer"]}
            self._parquet = pq.ParquetWriter(
                self._file("parquet"),
                table.schema.with_metadata({f"beam_tok.{name}": str(value) for name, value in about.items()}),
                compression="zstd",
                # Ids have no useful range or dictionary; split into byte planes, they pack smaller and sooner.
                use_dictionary=["source"],
                write_statistics=[name for name in table.schema.names if name != "token_ids"],
                column_encoding={"token_ids.list.element": "BYTE_STREAM_SPLIT"},
                write_page_checksum=True,
                # A page of ids is then filled in one piece, and its buffer need not grow.
                write_batch_size=1 << 17,
                data_page_size=500_000,
            )
        self._parquet.write_table(table)
        self._pending, self._pending_size = [], 0


def _reject_line(reject: Reject) -> bytes:
    content = {
        "source": reject.source,
        "position": reject.position,
        "reason": reject.reason,
        "preview": reject.raw[:200].decode("utf-8", "replace"),
        "raw_base64": base64.b64encode(reject.raw).decode(),
    }
    return json.dumps(content, ensure_ascii=False).encode() + b"\n"
