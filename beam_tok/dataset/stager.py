"""Writes encoded batches to a run's staging folder.

A batch that does not continue the current part starts a new one.
"""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from beam_tok.corpus.batch import Batch, Place
from beam_tok.corpus.columns import converted, fits
from beam_tok.corpus.formats import format_label
from beam_tok.corpus.receipts import Receipt
from beam_tok.corpus.shards import Shard
from beam_tok.dataset import ledger
from beam_tok.dataset.parts import RejectWriter, RowWriter, StagedFile, count_rows
from beam_tok.dataset.run import Run
from beam_tok.dataset.settings import Settings, read_settings
from beam_tok.errors import BeamTokError
from beam_tok.options import TOKEN_COLUMNS, ReadOptions

# A part keeps counts for more unknown characters than a marker does, so that the shard's sums are more accurate.
_UNKNOWN_KEPT = 100


class Staged(NamedTuple):
    """Consecutive batches that have been written, but not yet published."""

    shard: Shard | None
    first: Place | None
    last: Place | None
    files: dict[str, StagedFile]  # The key is the kind of file: "parquet" or "jsonl".
    counts: dict[str, int]
    unknown: dict[str, int]
    receipt: Receipt
    reading: ReadOptions | None
    settings: Settings | None  # This is None if there are no rows.


class Stager:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._writer: _PartWriter | None = None

    def write(self, batch: Batch) -> Iterator[Staged]:
        if len(batch) and batch.token_settings is None:
            raise BeamTokError("WriteTokens takes the output of Encode")
        if batch.place is None and len(batch) and len(batch.records.columns) > len(TOKEN_COLUMNS):
            batch = self._with_the_datasets_types(batch)
        if self._writer and not self._writer.continues(batch):
            yield from self.close()
        self._writer = self._writer or _PartWriter(self._run.staging, batch)
        self._writer.write(batch)
        if batch.place and batch.place.ends_slice:
            yield from self.close()

    def close(self) -> Iterator[Staged]:
        if self._writer:
            staged, self._writer = self._writer.close(), None
            yield staged

    def _with_the_datasets_types(self, batch: Batch) -> Batch:
        """Convert a batch's kept columns to the dataset's types.

        A batch of a user's own elements infers its types from its own values, so batches may disagree. The first batch
        to be written decides the dataset's types.
        """
        run, records = self._run, batch.records
        if not (stored := read_settings(run.dataset)) or stored.generation < run.generation:
            with contextlib.suppress(BeamTokError):  # Another worker's batch may have been first.
                run.claim(Settings.of(batch))
            stored = read_settings(run.dataset)
        for field in stored.kept if stored else ():
            place = records.schema.get_field_index(field.name)
            if place >= 0 and records[place].type != field.type and fits(records[place], field.type):
                # If the conversion fails, publishing refuses the batch and says why.
                with contextlib.suppress(pa.ArrowException):
                    records = records.set_column(place, field.name, converted(records[place], field.type))
        return replace(batch, records=records)


class _PartWriter:
    def __init__(self, staging: str, first: Batch) -> None:
        self._staging, self._first, self._last = staging, first.without_rows(), first
        self._rows: RowWriter | None = None
        self._rejects: RejectWriter | None = None
        self._settings: Settings | None = None
        self._receipt, self._counts, self._unknown = Receipt(), Counter(dict.fromkeys(ledger.COUNTS, 0)), Counter[str]()

    def continues(self, batch: Batch) -> bool:
        last = self._last
        if batch.place and last.place:
            is_next = batch.place[:2] == (last.place.slice, last.place.batch + 1)
        else:
            is_next = batch.place == last.place
        is_alike = (batch.shard, batch.token_settings) == (last.shard, last.token_settings)
        return is_next and is_alike and batch.records.schema == last.records.schema

    def write(self, batch: Batch) -> None:
        self._last, self._receipt = batch, self._receipt.then(batch.receipt)
        self._counts.update(rejects=len(batch.rejects), with_specials=batch.receipt.with_specials)
        self._unknown.update(batch.unknown)
        for reject in batch.rejects:
            self._rejects = self._rejects or RejectWriter(self._staging)
            self._rejects.write(reject)
        if len(batch):
            if not self._rows:
                self._settings = Settings.of(batch)
                self._rows = RowWriter(self._staging, batch.records.schema, self._settings.tokenizer)
            self._counts.update(count_rows(batch.records))
            self._rows.write(batch.records)

    def close(self) -> Staged:
        first, unknown = self._first, dict(self._unknown.most_common(_UNKNOWN_KEPT))
        files = {"jsonl": self._rejects.close()} if self._rejects else {}
        places = first.place, self._last.place
        staged = Staged(
            first.shard, *places, files, dict(self._counts), unknown, self._receipt, first.reading, self._settings
        )
        if self._rows:
            files["parquet"] = self._rows.close(_origin_of(staged))
        return staged


def _origin_of(staged: Staged) -> dict[str, Any]:
    """The facts to store in a part's footer, from which `verify --repair` can rebuild a lost marker.

    They include no timestamp, so that every run writes the same bytes.
    """
    assert staged.settings is not None
    receipt = {name: value for name, value in staged.receipt._asdict().items() if name != "text_fields"}
    origin = {"settings": staged.settings.to_json(), "unknown": staged.unknown, "receipt": receipt}
    if staged.shard and staged.reading:
        origin["file"] = {
            "path": staged.shard.source,
            "size": staged.shard.size,
            "slices": staged.first.slices if staged.first else 0,
            "format": format_label(staged.shard.format, staged.reading),
            "encoding": staged.reading.encoding,
            "max_record_size": staged.reading.max_record_size,
            "edited": staged.first is None,
        }
    return origin
