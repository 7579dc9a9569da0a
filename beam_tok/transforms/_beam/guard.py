"""Guards fail a job on bad input, so that records are never dropped silently on their way to a user's step.

WriteTokens stores the rejects and fails each bad file separately, so it switches off the guards upstream of it.
"""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from beam_tok.corpus.accounts import Account, judge
from beam_tok.corpus.batch import Batch
from beam_tok.errors import BeamTokError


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
