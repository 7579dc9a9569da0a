"""The `ngram` model: where a merge is nearly always a step towards a longer one, it gets no id.

If `ab` is nearly always followed by `c`, then `abc` joins three tokens at once, and the id saved goes to a later merge.
"""

from beam_tok.training.merging import Merges
from beam_tok.training.rounds import Training
from beam_tok.training.trainers import BpeTrainer

PAIRS_PER_ID = 2  # how many pairs to choose for each id, so that at most half of them are steps
_NEARLY_ALWAYS = 0.9


class NgramTrainer(BpeTrainer):
    merges_per_id = PAIRS_PER_ID

    def final_merges(self, training: Training) -> tuple[Merges, frozenset[int]]:
        return _drop_steps(training.merges, training.foundation.model.size, training.ids_to_fill)


def _drop_steps(merges: Merges, first_piece: int, ids: int) -> tuple[Merges, frozenset[int]]:
    """The first merges that together take `ids` ids, and the pieces among them that take none."""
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
