"""Counts the words of one batch, and checks the totals of all batches."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from beam_tok.corpus.accounts import Account, judge
from beam_tok.corpus.batch import Batch
from beam_tok.jobs.weights import Weights, require_used, shares_of, weigh_records
from beam_tok.options import WEIGHT_SCALE, CountOptions
from beam_tok.tables.word_table import WordCounter
from beam_tok.text.texts import Texts
from beam_tok.training.counting import TextRules, count_words
from beam_tok.training.trainers import sum_totals


class BatchSummary(NamedTuple):
    """What counting one batch shows, apart from its words."""

    account: Account | None
    totals: dict[str, int]
    by_weight: Counter[str]  # If there are weights, this has the characters after weighting, by the weight's name.


def add_words(
    counter: WordCounter, batch: Batch, options: CountOptions, rules: TextRules, weights: Weights
) -> Iterator[BatchSummary]:
    names, totals = batch.records.schema.names, Counter(rejects=len(batch.rejects))
    if not names:  # This batch is from before a user's step, so it has a receipt and rejects but no rows.
        yield BatchSummary(Account.of(batch), totals, Counter())
        return
    scaled, by_weight = weigh_records(batch, options.weight_field, weights)
    totals["weighted"] = int(np.any(scaled != WEIGHT_SCALE))
    if "text" not in names:
        counter.add(Texts.from_arrow(batch.records["word"]).spans, batch.records["count"].to_numpy() * scaled)
        yield BatchSummary(None, totals, by_weight)
        return
    counted = count_words(counter, Texts.from_arrow(batch.records["text"]), scaled, options, rules)
    totals.update(counted._asdict(), records=len(batch))
    receipt = batch.receipt._replace(with_specials=counted.with_specials)
    yield BatchSummary(Account.of(replace(batch, receipt=receipt)), totals, by_weight)


def check_and_sum(_impulse: bytes, options: CountOptions, *sides: Iterable[Any]) -> dict[str, Any]:
    """Check the inputs and the weights, and sum the totals.

    Each side input holds batch summaries, or the totals of earlier counts.
    """
    items = [item for side in sides for item in side]
    notes = [item for item in items if isinstance(item, BatchSummary)]
    judge(note.account for note in notes if note.account)
    by_weight = Counter[str]()
    for note in notes:
        by_weight.update(note.by_weight)
    require_used(options, by_weight)
    totals = sum_totals(item.totals if isinstance(item, BatchSummary) else item for item in items)
    shares = {"shares": shares_of(by_weight)} if by_weight else {}
    return totals | {"weighted": min(totals["weighted"], 1)} | shares
