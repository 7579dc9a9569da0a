"""Accounts for every record that is read, and decides when bad records make a whole file fail."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from beam_tok.options import ReadOptions

MAX_SHARE_WITH_SPECIALS = 0.01


class Reject(NamedTuple):
    """A record that could not be read."""

    source: str
    position: int  # Its byte offset, or its row number in a Parquet file.
    reason: str
    raw: bytes


class Receipt(NamedTuple):
    """How the reading of a batch went. The receipts of a file's batches add up to the file's own."""

    records: int = 0
    rejects: int = 0
    with_ids: int = 0  # Records that have an id of their own.
    with_specials: int = 0  # Records that spell a special token. It is counted only if `specials` was not chosen.
    first_reject: str = ""
    failure: str = ""  # Why the file could not be read to its end.
    # The rest describe the unpacked bytes, and are on the last batch of each slice. See `digests`.
    length: int = 0
    digests: tuple[str, ...] = ()
    head: str = ""
    opening: str = ""

    def then(self, later: "Receipt") -> "Receipt":
        """Numbers and digests add up. Of two texts, the earlier one is kept."""
        pairs = zip(self, later, strict=True)
        return Receipt(*((a or b) if isinstance(a, str) else a + b for a, b in pairs))  # type: ignore[operator,arg-type]


def sum_receipts(receipts: Iterable[Receipt]) -> Receipt:
    return functools.reduce(Receipt.then, receipts, Receipt())


def find_problem(source: str, receipt: Receipt, reading: ReadOptions) -> str | None:
    """Why a whole file, or a whole collection of a user's own elements, must not be used. None if it may be."""
    total = receipt.records + receipt.rejects
    if receipt.failure:
        return f"{source}: {receipt.failure}"
    if total and receipt.rejects / total > reading.max_reject_rate:
        return (
            f"{source}: {receipt.rejects:,} of {total:,} records cannot be read, "
            f"more than `max_reject_rate` {reading.max_reject_rate:g} allows; the first, {receipt.first_reject}"
        )
    if reading.id_field != ReadOptions.id_field and receipt.records and not receipt.with_ids:
        return f"{source}: no record has the field {reading.id_field!r} that `id_field` names"
    if receipt.with_specials > MAX_SHARE_WITH_SPECIALS * receipt.records:
        return (
            f"{source}: {receipt.with_specials:,} of {receipt.records:,} records spell a special token. Choose "
            "`specials` parse to give those their special ids, as after a chat template, or `specials` text to treat "
            "them as ordinary text"
        )
    return None
