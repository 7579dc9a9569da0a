"""The batches of records that flow between the steps of a job."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pyarrow as pa

from beam_tok.corpus.receipts import Receipt, Reject
from beam_tok.corpus.shards import Shard
from beam_tok.options import ReadOptions

RAW_KEPT = 1 << 16  # A reject that is over the size limit keeps only this many of its bytes.


class TokenSettings(NamedTuple):
    """Everything that decides which ids a text gets: the tokenizer, and the options that it is used with."""

    tokenizer: str  # This is the tokenizer's fingerprint.
    bos: int | None  # This id is put before each record.
    eos: int | None  # This id is put after each record.
    specials: str  # This is "text" or "parse". It says how to treat text that spells a special token.


class Place(NamedTuple):
    """Where a batch lies in its file. Sorting batches by place puts them in the file's order."""

    slice: int
    batch: int  # This is the batch's number within its slice.
    slices: int  # The file has this many slices.
    ends_slice: bool


@dataclass(frozen=True)
class Batch:
    """Some records, with what is known about where they came from and how they were read.

    `records` has the columns `id`, `text` and `source`, and the kept columns. Once it has its ids, it has a dataset's
    columns instead.
    """

    records: pa.RecordBatch
    receipt: Receipt = field(default_factory=Receipt)
    rejects: tuple[Reject, ...] = ()
    shard: Shard | None = None  # The records came from this file. It is None if the file is unknown.
    place: Place | None = None  # This is None if the batch was gathered from a user's own elements.
    timestamps: list[int] | None = None  # A batch of a user's own elements keeps each row's timestamp, in microseconds.
    reading: ReadOptions | None = None
    token_settings: TokenSettings | None = None  # This is None until the records have been given their ids.
    unknown: dict[str, int] = field(default_factory=dict)  # This counts each character that is outside the alphabet.

    def __len__(self) -> int:
        return len(self.records)

    def without_rows(self) -> Batch:
        """A copy with no rows.

        It keeps the batch's *account*: its receipt, rejects and counts of unknown characters.
        """
        return replace(self, records=pa.record_batch({}), timestamps=None)


class Parsed(NamedTuple):
    """Some of a file's records, as a format's reader gives them."""

    columns: dict[str, pa.Array]  # These are `text`, and also `id` and the kept columns if the file has them.
    positions: Any  # This int64 array says where each record is, counted in `unit`.
    rejects: list[tuple[int, str, bytes]]  # Each reject is its position, the reason and its bytes.
    unit: str = "byte"  # This is "byte" for offsets. Any other unit, such as "row", numbers the records.
    # Each of these text fields is in at least one record. A format that has a schema checks that itself, and gives
    # none.
    text_fields: frozenset[str] = frozenset()


class Unreadable(Exception):
    """One record cannot be read. The message is the reason."""


def too_large(limit: int) -> str:
    return f"over the record size limit of {limit:,} bytes (`max_record_size`)"


def not_text(encoding: str) -> Unreadable:
    return Unreadable(f"not valid {encoding.upper()}; if the file is in another encoding, name it with `encoding`")


def no_field(wanted: str, found: list[str]) -> str:
    names = ", ".join(repr(name[:40]) for name in found[:20]) or "none"
    return f"no field {wanted!r} (fields found: {names}); choose one with `text_field`"
