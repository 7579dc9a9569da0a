"""The `ngram` model: BPE in which a merge gets no id if it is nearly always just a *step* towards a longer token.

If `ab` is nearly always followed by `c`, then `abc` joins three tokens at once, and the id saved goes to a later merge.
"""

from beam_tok.training.merging import Merges
from beam_tok.training.rounds import Training
from beam_tok.training.trainers import BpeTrainer

PAIRS_PER_ID = 2  # Training chooses this many merges for each id, so at most half of them can be steps.
_NEARLY_ALWAYS = 0.9


class NgramTrainer(BpeTrainer):
    merges_per_id = PAIRS_PER_ID

    def final_merges(self, training: Training) -> tuple[Merges, frozenset[int]]:
        return _drop_steps(training.merges, training.foundation.size, training.ids_to_fill)


def _drop_steps(merges: Merges, first_piece: int, ids: int) -> tuple[Merges, frozenset[int]]:
    """Return the first merges that together use up `ids` ids, and the steps among them, which use none."""
    replacements = merges.replacements.tolist()
    steps: set[int] = set()
    for number, pair in enumerate(merges.pairs.tolist()):
        made_steps = {
            half
            for half in pair
            if half >= first_piece
            and half not in steps
            and len(steps) + 2 <= (PAIRS_PER_ID - 1) * ids
            and replacements[number] * pair.count(half) >= _NEARLY_ALWAYS * replacements[half - first_piece]
        }
        if number + 1 - len(steps) - len(made_steps) > ids:
            return merges.first(number), frozenset(steps)
        steps |= made_steps
    return merges, frozenset(steps)
