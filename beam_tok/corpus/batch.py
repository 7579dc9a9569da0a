"""The batches of records that flow between the steps of a job."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pyarrow as pa

from beam_tok.corpus.receipts import Receipt, Reject
from beam_tok.corpus.shards import Shard
from beam_tok.options import ReadOptions

RAW_KEPT = 1 << 16  # A reject that is over the size limit keeps only this many of its bytes.


class Encoding(NamedTuple):
    """All that decides a text's ids."""

    tokenizer: str  # Its fingerprint.
    bos: int | None  # The id put before each record.
    eos: int | None  # The id put after each record.
    specials: str


class Place(NamedTuple):
    """Where a batch stands in its file. Places sort in the file's order."""

    slice: int
    batch: int
    slices: int
    ends_slice: bool


@dataclass(frozen=True)
class Batch:
    """`records` has `id`, `text`, `source` and the kept columns. Once they are encoded, it has a dataset's columns."""

    records: pa.RecordBatch
    receipt: Receipt = field(default_factory=Receipt)
    rejects: tuple[Reject, ...] = ()
    shard: Shard | None = None  # The file that the records came from, if that is known.
    place: Place | None = None  # None if the batch was gathered from a user's own elements.
    timestamps: list[int] | None = None  # For a user's own elements: each row's time, in microseconds.
    reading: ReadOptions | None = None
    encoding: Encoding | None = None
    unknown: dict[str, int] = field(default_factory=dict)  # How often each character outside the alphabet occurs.

    def __len__(self) -> int:
        return len(self.records)

    def without_rows(self) -> "Batch":
        """Only the account of the batch: its receipt, its rejects and its unknown characters."""
        return replace(self, records=pa.record_batch({}), timestamps=None)


class Parsed(NamedTuple):
    """Some of a file's records, as a format's reader gives them."""

    columns: dict[str, pa.Array]  # `text`, and those of `id` and the kept columns that the file has.
    positions: Any  # An int64 array of where each record starts.
    rejects: list[tuple[int, str, bytes]]  # The position, the reason and the bytes of each.


class Unreadable(Exception):
    """One record cannot be read. The message is the reason."""


def too_large(limit: int) -> str:
    return f"over the record size limit of {limit:,} bytes (`max_record_size`)"


def not_text(encoding: str) -> Unreadable:
    return Unreadable(f"not valid {encoding.upper()}; if the file is in another encoding, name it with `encoding`")


def no_field(wanted: str, found: list[str]) -> str:
    names = ", ".join(repr(name[:40]) for name in found[:20]) or "none"
    return f"no field {wanted!r} (fields found: {names}); choose one with `text_field`"
