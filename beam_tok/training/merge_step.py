"""The inner loop of training: merge the best pair everywhere, and update its neighbours' counts.

All the words lie in one array of cells, with a 0 (which is also <UNK>) between them. A token covers one or more cells,
and its id is stored in the first and the last. So both its neighbours can be found without a linked list.

The words are sorted by count, and those of equal count form a *band*. To find the count of the word at a position, look
up the band that the position falls in.
"""

from typing import NamedTuple

import numpy as np

from beam_tok.jit.intrinsics import i64, ix, prefetch
from beam_tok.jit.kernels import inlined, kernel
from beam_tok.tables.pair_map import MISSING, pair_key, prefetch_pair
from beam_tok.training.pair_queue import (
    FLOOR,
    PAIRS,
    PairQueue,
    add_pair,
    add_position,
    best_pair,
    lower_count,
    release_list,
)

LEFT, RIGHT, COUNT, REPLACEMENTS = range(4)
_AHEAD = 48  # Cells are prefetched this many positions ahead.
_GROUP = 128  # This many positions are checked before any of them is replaced.


class Corpus(NamedTuple):
    cells: np.ndarray  # The cells are token ids, in uint16 if they all fit, and otherwise in int32.
    band_ends: np.ndarray
    band_counts: np.ndarray


class Vocabulary(NamedTuple):
    """What training knows about each token. All the arrays but `forbidden` are indexed by token id."""

    widths: np.ndarray  # A token covers this many cells.
    lengths: np.ndarray  # A token has this many characters.
    spellings: np.ndarray  # This is a polynomial hash of the token's characters.
    shifts: np.ndarray  # This is the hash's base to the power of the token's length, for joining two hashes.
    made: np.ndarray  # Each row describes the merge that made the token: LEFT, RIGHT, COUNT and REPLACEMENTS.
    forbidden: np.ndarray  # These are the hashes of the texts that no merge may spell, such as special tokens.
    may_be_learnt: np.ndarray  # Two tokens are merged only if this is true for at least one of them.
    spaces: np.ndarray  # Each row says how many spaces the token has, and whether it starts with one.
    most_words: int
    max_length: int


class Side(NamedTuple):
    """Scratch space for the tokens on one side, left or right, of the places where a merge replaced its pair.

    The last three arrays are indexed by the neighbour's id. `weights` and `tallies` are all 0 between merges.
    """

    places: np.ndarray  # This has the position of each replacement. Both sides share it.
    neighbours: np.ndarray  # This has the neighbouring token of each replacement.
    seen: np.ndarray  # This lists the distinct neighbours.
    weights: np.ndarray  # This sums the counts of the words in which the neighbour is beside a replacement.
    tallies: np.ndarray  # This counts the replacements that the neighbour is beside.
    pairs: np.ndarray  # This is the number of the pair that the neighbour forms with the new token.


@kernel
def merge_until(
    corpus: Corpus, queue: PairQueue, vocabulary: Vocabulary, before: Side, after: Side, token: int, stop: int
) -> tuple[int, bool]:
    """Make the tokens with ids from `token` up to `stop`, but return early if the queue runs out of room or of pairs.

    Return the next free id, and False if no pair is left to merge.
    """
    while token < stop and queue.state[PAIRS] + 2 * token + 2 <= len(queue.keys):
        pair = best_pair(queue)
        if pair == MISSING:
            return token, False
        if _define(vocabulary, token, queue.keys[pair] >> 32, queue.keys[pair] & 0xFFFFFFFF):
            vocabulary.made[token, COUNT] = queue.counts[pair]
            replaced = _replace(corpus, queue, vocabulary, before, after, pair, token)
            release_list(queue, pair)
            _update_pairs(queue, vocabulary, before, token, replaced, True)
            _update_pairs(queue, vocabulary, after, token, replaced, False)
            token += 1
        queue.counts[pair] = 0
    return token, True


@inlined
def _define(vocabulary: Vocabulary, token: int, left: int, right: int) -> bool:
    """Record that `token` is `left` followed by `right`. Return False if such a token must not be made."""
    widths, lengths, spellings, shifts, made, forbidden, may_be_learnt, spaces, most_words, max_length = vocabulary
    made[token, LEFT], made[token, RIGHT] = left, right
    widths[token] = widths[left] + widths[right]
    lengths[token] = lengths[left] + lengths[right]
    spellings[token] = spellings[left] * shifts[right] + spellings[right]
    shifts[token] = shifts[left] * shifts[right]
    allowed = lengths[token] <= max_length and (may_be_learnt[left] or may_be_learnt[right])
    spaces[token, 0], spaces[token, 1] = spaces[left, 0] + spaces[right, 0], spaces[left, 1]
    allowed &= spaces[token, 0] - spaces[token, 1] < most_words
    for index in range(len(forbidden)):
        allowed &= forbidden[index] != spellings[token]
    return allowed


@inlined
def _replace(
    corpus: Corpus, queue: PairQueue, vocabulary: Vocabulary, before: Side, after: Side, pair: int, token: int
) -> int:
    """Replace each occurrence of the pair with `token`, from left to right, and return how many there were."""
    cells, positions, places = corpus.cells, queue.positions, before.places
    left, right = vocabulary.made[token, LEFT], vocabulary.made[token, RIGHT]
    left_width, width = vocabulary.widths[left], vocabulary.widths[token]
    first, last = queue.list_starts[pair], queue.list_ends[pair]
    replaced = band = total = 0
    for entry in range(first, min(first + _AHEAD, last)):
        prefetch(cells, positions[ix(entry)])
    for group in range(first, last, _GROUP):
        # Stale positions are dropped without a branch, because the CPU cannot predict which they are.
        current = replaced
        for entry in range(group, min(group + _GROUP, last)):
            prefetch(cells, positions[ix(min(entry + _AHEAD, last - 1))])
            places[ix(current)] = at = i64(positions[ix(entry)])
            current += (cells[ix(at)] == left) & (cells[ix(at + left_width)] == right)
        for place in range(replaced, current):
            at = i64(places[ix(place)])
            if cells[ix(at)] != left:  # The replacement before has taken this cell, as in `aaa`.
                continue
            if at >= corpus.band_ends[ix(band)]:
                band = _band_of(corpus.band_ends, at, band)
            weight = corpus.band_counts[ix(band)]
            cells[ix(at + left_width)] = 0
            cells[ix(at)] = cells[ix(at + width - 1)] = token
            previous, following = i64(cells[ix(at - 1)]), i64(cells[ix(at + width)])
            # Two replacements touch, as in `abab`. The first one's right neighbour has just become part of the second.
            if previous == token:
                after.neighbours[replaced - 1] = 0
                after.weights[left] -= weight
            before.neighbours[ix(replaced)], after.neighbours[ix(replaced)] = previous, following
            before.weights[ix(previous)] += weight
            after.weights[ix(following)] += weight
            places[ix(replaced)] = at
            replaced += 1
            total += weight
    vocabulary.made[token, REPLACEMENTS] = total
    return replaced


@inlined
def _band_of(band_ends: np.ndarray, at: int, low: int) -> int:
    high = len(band_ends) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if band_ends[ix(middle)] <= at else (low, middle)
    return low


@inlined
def _update_pairs(
    queue: PairQueue,
    vocabulary: Vocabulary,
    side: Side,
    token: int,
    replaced: int,
    is_before: bool,
) -> None:
    """Move the counts on one side from the old pairs to the new token's, and list the new pairs' positions."""
    left, right = vocabulary.made[token, LEFT], vocabulary.made[token, RIGHT]
    distinct = 0
    for index in range(replaced):
        neighbour = side.neighbours[index]
        side.seen[ix(distinct)] = neighbour
        distinct += side.tallies[ix(neighbour)] == 0
        side.tallies[ix(neighbour)] += 1

    for index in range(distinct):
        prefetch_pair(queue.numbers, _lost_pair(left, right, token, i64(side.seen[index]), is_before))
    for index in range(distinct):
        neighbour = i64(side.seen[index])
        weight, pair = side.weights[neighbour], MISSING
        if neighbour:
            lower_count(queue, _lost_pair(left, right, token, neighbour, is_before), weight)
            if weight >= queue.state[FLOOR]:
                new = pair_key(neighbour, token) if is_before else pair_key(token, neighbour)
                pair = add_pair(queue, new, weight, side.tallies[neighbour])
        side.pairs[neighbour] = pair
        side.weights[neighbour] = side.tallies[neighbour] = 0

    for index in range(replaced):
        neighbour = ix(side.neighbours[index])
        at = i64(side.places[index])
        add_position(queue, side.pairs[neighbour], at - vocabulary.widths[neighbour] if is_before else at)


@inlined
def _lost_pair(left: int, right: int, token: int, neighbour: int, is_before: bool) -> int:
    """The key of the old pair that a replacement broke up, between the merged pair and this neighbour."""
    # If the neighbour is itself a replacement, the old pair began with `right`: merging `ab` in `abab` loses `ba`.
    if is_before:
        return pair_key(right if neighbour == token else neighbour, left)
    return pair_key(right, neighbour)
