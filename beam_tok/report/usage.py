"""Totals over every encoded record. They add up, so workers can each count their share."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from beam_tok.corpus.batch import Batch
from beam_tok.jit.intrinsics import ix
from beam_tok.jit.kernels import kernel

LENGTH_BINS = 33  # Bin 0 counts empty records. Bin n counts records of 2**(n - 1) to 2**n - 1 tokens.
TOTALS = ("records", "characters", "tokens", "unk", "fallback")  # The last counts characters spelled in bytes.
_UNKNOWN_KEPT = 200


def totals() -> np.ndarray:
    """A zero for each of TOTALS."""
    return np.zeros(len(TOTALS), np.int64)


@dataclass
class Usage:
    uses: np.ndarray  # `uses[id]` is how often that token occurs.
    lengths: np.ndarray = field(default_factory=lambda: np.zeros(LENGTH_BINS, np.int64))
    by_source: dict[str, np.ndarray] = field(default_factory=lambda: defaultdict(totals))
    unknown: Counter[str] = field(default_factory=Counter)

    def add_batch(self, batch: Batch) -> None:
        if len(rows := batch.records):
            _count_uses(rows["token_ids"].values.to_numpy(), self.uses)
            columns = [rows[f"{name}_count"].to_numpy() for name in ("char", "token", "unk", "fallback")]
            self.lengths += np.bincount(np.frexp(columns[1])[1], minlength=LENGTH_BINS)
            self.by_source[rows["source"][0].as_py()] += (len(rows), *(column.sum() for column in columns))
            self._add_unknown(batch.unknown)

    def add(self, other: Usage) -> None:
        self.uses += other.uses
        self.lengths += other.lengths
        for source, counts in other.by_source.items():
            self.by_source[source] += counts
        self._add_unknown(other.unknown)

    def _add_unknown(self, counts: dict[str, int]) -> None:
        self.unknown.update(counts)
        if len(self.unknown) > 50 * _UNKNOWN_KEPT:
            self.unknown = Counter(dict(self.unknown.most_common(_UNKNOWN_KEPT)))


@kernel
def _count_uses(ids: np.ndarray, uses: np.ndarray) -> None:
    for at in range(len(ids)):
        uses[ix(ids[at])] += 1
