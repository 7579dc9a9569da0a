"""Guards fail a job on bad input, so that records are never dropped silently on their way to a user's step.

WriteTokens stores the rejects and fails each bad file separately, so it switches off the guards upstream of it.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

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
    def of(batch: Batch) -> "Account":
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


class Guard(beam.DoFn):
    """Yields each batch's account, unless it has been switched off.

    Beam pickles a DoFn only when the pipeline runs, so a transform that is applied later can still clear `is_on`.
    """

    def __init__(self, *, refuses_bad_elements: bool) -> None:
        self.is_on, self._refuses_bad_elements = True, refuses_bad_elements

    def process(self, batch: Batch) -> Iterator[Any]:
        if self.is_on:
            if batch.rejects and not batch.place and self._refuses_bad_elements:
                raise BeamTokError(f"an element cannot be read ({batch.rejects[0].reason}): pass with_rejects=True")
            yield Account.of(batch)


def add_guards(
    batches: beam.PCollection, earlier: tuple[beam.PCollection, ...] = (), *, with_rejects: bool, judge_rate: bool
) -> tuple[Guard, ...]:
    """Guard the batches. `earlier` are the batches from before a user's step, which have the files' record counts."""
    guards = [Guard(refuses_bad_elements=not with_rejects), *(Guard(refuses_bad_elements=False) for _ in earlier)]
    accounts = [own | f"Guard{n}" >> beam.ParDo(guards[n]) for n, own in enumerate((batches, *earlier))]
    if batches.is_bounded:  # A stream never ends, so its rate of rejects is never final.
        sides = [beam.pvalue.AsIter(in_global_window(own, f"Unwindow{n}")) for n, own in enumerate(accounts)]
        _ = batches.pipeline | "Begin" >> beam.Impulse() | "Judge" >> beam.Map(_judge, judge_rate, with_rejects, *sides)
    return tuple(guards)


def in_global_window(elements: beam.PCollection, label: str) -> beam.PCollection:
    return elements if elements.windowing.is_default() else elements | label >> beam.WindowInto(GlobalWindows())


def _judge(_impulse: bytes, judge_rate: bool, with_rejects: bool, *accounts: Iterable[Account]) -> None:
    for source, receipt in judge((one for own in accounts for one in own), allow_rejects=not judge_rate).items():
        if receipt.rejects and judge_rate and not with_rejects:
            message = "%r: %d bad records are left out; with_rejects=True gives them"
            logging.getLogger("beam_tok").warning(message, source, receipt.rejects)
