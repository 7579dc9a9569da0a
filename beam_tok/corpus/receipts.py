"""Accounts for every record that is read, and decides when bad records make a whole file fail."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

from beam_tok.options import ReadOptions

MAX_SHARE_WITH_SPECIALS = 0.01


class Reject(NamedTuple):
    """A record that could not be read."""

    source: str
    position: int  # This is a byte offset, or the record's number, depending on the format.
    reason: str
    raw: bytes


class Receipt(NamedTuple):
    """What happened when a batch was read. The receipts of a file's batches add up to a receipt for the whole file."""

    records: int = 0
    rejects: int = 0
    with_ids: int = 0  # This many records have an id of their own.
    # This many records spell a special token. They are counted only if the user did not choose `specials`.
    with_specials: int = 0
    first_reject: str = ""
    failure: str = ""  # If the file could not be read to its end, this says why.
    # The other fields describe the unpacked bytes, as `digests.py` explains. Only a slice's last batch has them.
    length: int = 0
    digests: tuple[str, ...] = ()
    head: str = ""
    opening: str = ""
    text_fields: frozenset[str] = frozenset()  # Each of these text fields is in at least one record.

    def then(self, later: Receipt) -> Receipt:
        """Add a later receipt to this one.

        Counts are summed and digests appended, and sets joined; a string keeps its first non-empty value.
        """
        return Receipt(*map(_add, self, later, strict=True))


def sum_receipts(receipts: Iterable[Receipt]) -> Receipt:
    return functools.reduce(Receipt.then, receipts, Receipt())


def find_problem(source: str, receipt: Receipt, reading: ReadOptions) -> str | None:
    """Say why a file, or a collection of a user's own elements, must not be used. Return None if it is fine."""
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
    if receipt.text_fields and (missing := set(reading.text_fields) - receipt.text_fields):
        return f"{source}: no record has the field {min(missing)!r} that `text_field` names"
    if receipt.with_specials > MAX_SHARE_WITH_SPECIALS * receipt.records:
        return (
            f"{source}: {receipt.with_specials:,} of {receipt.records:,} records spell a special token. Choose "
            "`specials` parse to give those their special ids, as after a chat template, or `specials` text to treat "
            "them as ordinary text"
        )
    return None


def _add(first: Any, second: Any) -> Any:
    if isinstance(first, str):
        return first or second
    return first | second if isinstance(first, frozenset) else first + second
