"""Adds up the receipts of each file's batches, and fails a job whose input is bad."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from beam_tok.corpus.batch import Batch, Place
from beam_tok.corpus.receipts import Receipt, find_problem, sum_receipts
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions

_OWN_ELEMENTS = "the collection"


class Account(NamedTuple):
    """A batch's receipt, with what is needed to add it to the others of its file."""

    source: str
    place: Place | tuple[()]
    receipt: Receipt
    reading: ReadOptions

    @staticmethod
    def of(batch: Batch) -> Account:
        """Take a batch's account. If its file is damaged, raise an error at once, because the job is bound to fail."""
        reading = batch.reading if batch.shard and batch.reading else ReadOptions(max_reject_rate=0)
        account = Account(
            batch.shard.source if batch.shard else _OWN_ELEMENTS, batch.place or (), batch.receipt, reading
        )
        if batch.receipt.failure:
            raise BeamTokError(find_problem(account.source, batch.receipt, reading))
        return account


def judge(accounts: Iterable[Account], *, allow_rejects: bool = False) -> dict[str, Receipt]:
    """Each file's receipt, by source. Raises for the first file that has a problem."""
    by_source = defaultdict(list)
    for account in accounts:
        by_source[account.source].append(account)
    receipts = {}
    for source, own in sorted(by_source.items()):
        receipts[source] = sum_receipts(account.receipt for account in sorted(own, key=lambda account: account.place))
        reading = replace(own[0].reading, max_reject_rate=1) if allow_rejects else own[0].reading
        if problem := find_problem(source, receipts[source], reading):
            raise BeamTokError(problem)
    return receipts
