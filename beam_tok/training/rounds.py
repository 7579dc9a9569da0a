"""What a round of training decides, and what it hands to the next. docs/model.md tells the whole method."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beam_tok import progress
from beam_tok.options import MAX_VOCAB_SIZE, TrainOptions
from beam_tok.tables.sampling import WHOLE
from beam_tok.training.alphabet import Foundation
from beam_tok.training.growing import Growing
from beam_tok.training.layout import Tables
from beam_tok.training.merging import NO_MERGES, Merges, select_merges

# A cell holds one symbol of a word. It takes 4 bytes, up to 12 more in lists of positions, and a share of the pairs.
_BYTES_PER_CELL = 24
_MOST_CELLS = 300_000_000  # Positions in the table are 32-bit. Changing this would change the tokenizers of large runs.
_SIGHTINGS = 16  # A sample is trusted for a pair whose count is at least this many times the sampling threshold.
_CUT_SHARE = 0.6  # Words are cut at pairs that are rarer than this share of the last merge's expected count.


class Round(NamedTuple):
    merges: int
    exact: bool
    sample_threshold: int
    cut_below: int


@dataclass(frozen=True)
class Training:
    """The state between rounds."""

    options: TrainOptions
    foundation: Foundation
    corpus: dict[str, int]
    merges_per_id: int
    merges: Merges = NO_MERGES
    rounds: tuple[Round, ...] = ()
    cut_below: int = 0  # The next round cuts words at pairs that are rarer than this.
    finished: bool = False

    @cached_property
    def model(self) -> Growing:
        return self.foundation.model.extended(self.merges.pairs)

    @property
    def ids_to_fill(self) -> int:
        room = self.options.most_tokens - self.foundation.size
        return room if self.options.merges is None else min(room, self.options.merges)

    @property
    def wanted(self) -> int:
        """How many merges remain to be chosen."""
        total = self.ids_to_fill * self.merges_per_id
        return min(total, MAX_VOCAB_SIZE - self.foundation.size) - len(self.merges.counts)


def cell_budget(options: TrainOptions) -> int:
    return min(int(options.max_memory) // _BYTES_PER_CELL, _MOST_CELLS)


def choose_merges(training: Training, words: Tables, pairs: Tables, *, threshold: int, rounds_left: int) -> Training:
    """Choose one round's merges. `words` is the table after it was cut, and then sampled at `threshold`."""
    options, wanted, exact = training.options, training.wanted, threshold == WHOLE
    # A pair rarer than `cut_below` has been cut apart, so the table no longer has its true count.
    floor = max(options.min_frequency, training.cut_below)
    chosen = select_merges(
        training.model,
        words,
        pairs,
        wanted=wanted,
        min_count=floor,
        max_length=options.max_token_length,
        report=lambda made: progress.advance("merges", made),
    )
    counts = chosen.counts
    finished = len(counts) == wanted or floor == options.min_frequency
    # Counts fall about as 1 / rank ** 1.5. This guess is steeper, so that it errs towards cutting too little.
    share = (len(training.merges.counts) + len(counts)) / max(1, len(training.merges.counts) + wanted)
    last_count = counts[-1] if len(counts) == wanted > 0 else max(floor, threshold) * share**2
    if not exact:
        # A sampled word may count `threshold` times for each time that it really occurs. So only a count above
        # this one proves that the pair really occurs `min_frequency` times.
        chosen = chosen.first(int(np.count_nonzero(counts > (options.min_frequency - 1) * threshold)))
    if not exact and rounds_left > 1:
        trusted = int(np.count_nonzero(counts >= _SIGHTINGS * threshold))
        chosen, finished = chosen.first(min(trusted, wanted // 2)), False
    progress.advance("merges", len(chosen.counts) - len(counts))
    return replace(
        training,
        merges=training.merges.then(chosen),
        rounds=(*training.rounds, Round(len(chosen.counts), exact, threshold, training.cut_below)),
        # The last round cuts nothing, so that it cannot run short of pairs.
        cut_below=max(options.min_frequency, int(last_count * _CUT_SHARE)) if rounds_left > 1 else 0,
        finished=finished,
    )
