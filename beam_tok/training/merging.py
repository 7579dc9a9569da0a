"""Chooses merges for a table that fits in memory: highest count first, ties to the lowest (left, right)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from beam_tok.tables.pair_map import pair_keys
from beam_tok.tables.symbol_table import symbols_of
from beam_tok.training.growing import Growing
from beam_tok.training.layout import Tables, index_positions, lay_out
from beam_tok.training.merge_step import COUNT, REPLACEMENTS, Side, Vocabulary, merge_until
from beam_tok.training.pair_queue import FLOOR, PAIRS, new_queue, pruned, raised_floor

_PAIRS_PER_MERGE = 4
_STRIDE = 256  # After this many merges, the kernel returns so that Python can report progress and handle Ctrl-C.
_SPACES = (" ", "\t", "▁")
_HASH_BASE = 0x61C8864680B583EB


class Merges(NamedTuple):
    pairs: np.ndarray  # Each row is (left id, right id).
    counts: np.ndarray
    replacements: np.ndarray  # This is less than the count where a pair overlaps itself, as in `aaa`.

    def first(self, number: int) -> Merges:
        return Merges(self.pairs[:number], self.counts[:number], self.replacements[:number])

    def then(self, later: Merges) -> Merges:
        return Merges(*(np.concatenate(columns) for columns in zip(self, later, strict=True)))


NO_MERGES = Merges(np.empty((0, 2), np.int64), np.empty(0, np.int64), np.empty(0, np.int64))


def select_merges(
    model: Growing,
    words: Tables,
    pairs: Tables,
    *,
    wanted: int,
    min_count: int,
    max_length: int,
    report: Callable[[int], None] = lambda _made: None,
) -> Merges:
    """Choose up to `wanted` more merges. The words are already spelled in `model`'s tokens, and their pairs counted."""
    # Few pairs ever get near the top, so only the commonest are tracked. If those run out, more are tracked.
    keep, first = _PAIRS_PER_MERGE * (wanted + 1), len(model.pieces)
    while True:
        keys, counts, floor = _commonest(pairs, min_count, keep)
        if not len(keys) or not wanted:
            return NO_MERGES
        corpus, positions = lay_out(words, most_ids=first + wanted)
        wanted = min(wanted, len(corpus.cells))
        room = keep + 4 * (first + wanted)
        queue = new_queue(keys, counts, positions, floor=floor, room=room)
        index_positions(corpus.cells, queue)
        longest_list = int((queue.list_ends - queue.list_starts).max())

        token, stop = first, first + wanted
        vocabulary = _describe(model, stop, max_length)
        places = np.empty(longest_list, np.uint32)
        sides = _new_side(places, stop), _new_side(places, stop)
        pairs_left = True
        while pairs_left and token < stop:
            if queue.state[PAIRS] + 2 * stop > len(queue.keys):
                queue = pruned(queue, keep=keep, room=room)
            reached, pairs_left = merge_until(corpus, queue, vocabulary, *sides, token, min(token + _STRIDE, stop))
            report(reached - token)
            token = reached
        if token == stop or queue.state[FLOOR] == min_count:
            made = vocabulary.made[first:token]
            return Merges(made[:, :COUNT], made[:, COUNT], made[:, REPLACEMENTS])
        report(first - token)
        keep *= 4
        del corpus, positions, queue


def _commonest(pairs: Tables, floor: int, keep: int) -> tuple[np.ndarray, np.ndarray, int]:
    keys = counts = np.empty(0, np.int64)
    for table in pairs():
        keys = np.concatenate((keys, pair_keys(symbols_of(table).reshape(-1, 2))))
        counts = np.concatenate((counts, table.counts))
        floor = raised_floor(counts, floor, keep)
        keys, counts = keys[counts >= floor], counts[counts >= floor]
    order = np.argsort(-counts)  # The commonest pairs then get the best slots in a map, and lie together in the cache.
    return keys[order], counts[order], floor


def _describe(model: Growing, size: int, max_length: int) -> Vocabulary:
    def spelling(token: str) -> int:
        hashed = 0
        for char in token:
            hashed = (hashed * _HASH_BASE + ord(char) + 1) % 2**64
        return hashed

    (lengths, spellings, shifts), known = np.zeros((3, size), np.uint64), len(model.pieces)
    lengths[:known] = model.char_counts_of_pieces()
    spellings[:known] = [spelling(piece) for piece in model.pieces]
    shifts[:known] = np.uint64(_HASH_BASE) ** np.fromiter(map(len, model.pieces), np.uint64)
    forbidden, may_be_learnt = np.fromiter(map(spelling, model.forbidden), np.uint64), np.ones(size, np.bool_)
    may_be_learnt[:known] = model.may_be_learnt()
    widths, made = np.ones(size, np.int32), np.zeros((size, 4), np.int64)
    spaces = np.zeros((size, 2), np.int64)
    if model.most_words:
        spaces[:known] = [(sum(map(piece.count, _SPACES)), piece.startswith(_SPACES)) for piece in model.pieces]
    limits = forbidden, may_be_learnt, spaces, model.most_words or 1, max_length
    return Vocabulary(widths, lengths.view(np.int64), spellings, shifts, made, *limits)


def _new_side(places: np.ndarray, tokens: int) -> Side:
    by_token = np.zeros((3, tokens + 1), np.int32)
    return Side(places, np.empty(len(places), np.int32), by_token[0], np.zeros(tokens, np.int64), *by_token[1:])
