"""Counts the words of one batch, and checks the totals of all batches."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_tok import storage
from beam_tok.corpus.accounts import Account, judge
from beam_tok.corpus.batch import Batch
from beam_tok.corpus.columns import converted
from beam_tok.corpus.finding import find_files
from beam_tok.dataset import counts
from beam_tok.errors import BeamTokError
from beam_tok.options import WEIGHT_SCALE, CountOptions
from beam_tok.tables.word_table import WordCounter
from beam_tok.text.texts import Texts
from beam_tok.training.counting import TextRules, count_words
from beam_tok.training.trainers import sum_totals

# This maps a source, or a value of `weight_field`, to the name that the user gave for its weight and the factor.
Weights = dict[str, tuple[str, float]]


class _BatchSummary(NamedTuple):
    """What counting one batch shows, apart from its words."""

    account: Account | None
    totals: dict[str, int]
    weights_used: set[str]


def weigh_files(_impulse: bytes, weights: list[tuple[str, str, float]]) -> Weights:
    """If a file matches two weights, the one that matches fewer files applies."""
    matches = [
        (
            {storage.canonical(file.path) for file in find_files(path).files} | set(counts.counts_named(path)),
            name,
            factor,
        )
        for path, name, factor in weights
    ]
    matches.sort(key=lambda match: -len(match[0]))
    return {storage.printable(path): (name, factor) for paths, name, factor in matches for path in paths}


def add_words(
    counter: WordCounter, batch: Batch, options: CountOptions, rules: TextRules, weights: Weights
) -> Iterator[_BatchSummary]:
    names, totals = batch.records.schema.names, Counter(rejects=len(batch.rejects))
    if not names:  # This batch is from before a user's step, so it has a receipt and rejects but no rows.
        yield _BatchSummary(Account.of(batch), totals, set())
        return
    scaled, weights_used = _weigh_records(batch, options.weight_field, weights)
    totals["weighted"] = int(np.any(scaled != WEIGHT_SCALE))
    if "text" not in names:
        counter.add(Texts.from_arrow(batch.records["word"]).spans, batch.records["count"].to_numpy() * scaled)
        yield _BatchSummary(None, totals, weights_used)
        return
    counted = count_words(counter, Texts.from_arrow(batch.records["text"]), scaled, options, rules)
    totals.update(counted._asdict(), records=len(batch))
    receipt = batch.receipt._replace(with_specials=counted.with_specials)
    yield _BatchSummary(Account.of(replace(batch, receipt=receipt)), totals, weights_used)


def _weigh_records(batch: Batch, field: str | None, weights: Weights) -> tuple[np.ndarray | int, set[str]]:
    """Return each record's weight times WEIGHT_SCALE, and the names of the weights that applied."""
    if not weights:
        return WEIGHT_SCALE, set()
    column = converted(batch.records[field or "source"], pa.string()).dictionary_encode(null_encoding="encode")
    values = column.dictionary.to_pylist()
    if not field:  # A weight may name a file by another link than the input did.
        values = [storage.printable(storage.canonical(source)) if source else "" for source in values]
    found = [weights.get(value, ("", 1)) for value in values]
    scaled = np.array([round(factor * WEIGHT_SCALE) for _, factor in found], np.int64)
    return scaled[column.indices.to_numpy()], {name for name, _ in found}


def check_and_sum(_impulse: bytes, options: CountOptions, *sides: Iterable[Any]) -> dict[str, int]:
    """Check the inputs and the weights, and sum the totals.

    Each side input holds batch summaries, or the totals of earlier counts.
    """
    items = [item for side in sides for item in side]
    notes = [item for item in items if isinstance(item, _BatchSummary)]
    judge(note.account for note in notes if note.account)
    used = set().union(*(note.weights_used for note in notes))
    for name, _ in options.weights:
        if name not in used:
            what = f"value of {options.weight_field!r}" if options.weight_field else "input"
            raise BeamTokError(f"`weights` names {name!r}, which is no {what} here")
    totals = sum_totals(item.totals if isinstance(item, _BatchSummary) else item for item in items)
    return totals | {"weighted": min(totals["weighted"], 1)}
