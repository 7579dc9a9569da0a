"""Encodes one word in linear time, with the ids that applying the merges in order would give.

A row of tokens is a word's encoding exactly when each two neighbours, encoded alone, stay apart. So
take the longest token that stays apart from the one before, and step back where none does.
"""

from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from beam_tok.jit.intrinsics import i64, ix
from beam_tok.jit.kernels import inlined, kernel
from beam_tok.tables.pair_map import MISSING, PairMap, get, pair_key, pair_keys, pair_map
from beam_tok.tables.pair_sieve import may_hold, sieve_of
from beam_tok.text.texts import offsets_of
from beam_tok.text.utf8 import CODE_POINTS, char_length, code_point, code_points
from beam_tok.tokenizer.bpe.trie import build_trie, longest_token
from beam_tok.tokenizer.model import UNK

if TYPE_CHECKING:
    from beam_tok.tokenizer.bpe.model import BpeModel


class Tables(NamedTuple):
    """A model, laid out for the kernels. Read-only, so threads share it."""

    char_ids: np.ndarray  # by code point
    trie: np.ndarray
    merged: PairMap  # (left, right) to the token that joins them
    merged_sieve: np.ndarray  # of the same pairs
    seams: np.ndarray  # a sieve of the pairs of characters that stand side by side in some token
    lefts: np.ndarray  # by token: its two halves, or 0 for a character
    rights: np.ndarray
    shorter: np.ndarray  # by token: its longest proper prefix that is a token
    lengths: np.ndarray  # by token, in characters
    first_byte_id: int  # 0 without byte fallback
    # Only where some pieces have no id: piece p is written as spellings[spelled_from[p]:spelled_from[p + 1]].
    spelled_from: np.ndarray
    spellings: np.ndarray


class Scratch(NamedTuple):
    """Room for one word: each array is longer than the word's bytes."""

    symbols: np.ndarray
    dead_ends: np.ndarray
    tokens: np.ndarray


def new_scratch(size: int) -> Scratch:
    return Scratch(np.empty(size + 1, np.int32), np.empty(size + 1, np.bool_), np.empty(size + 1, np.int32))


def build_tables(model: "BpeModel") -> Tables:
    first = model.first_merged
    if model.passing and len(set(model.pieces)) < len(model.pieces):
        raise ValueError("its vocabulary and merges do not agree: a piece is made twice")
    char_ids = np.zeros(CODE_POINTS, np.int32)
    char_ids[code_points(model.alphabet)] = np.arange(len(model.reserved), first)
    lengths = np.fromiter(map(len, model.pieces), np.int32)
    lengths[:first] = 1
    spelled = char_ids[code_points("".join(model.pieces[first:]))]
    trie, shorter = build_trie(spelled, lengths, first)
    lefts, rights = np.zeros((2, len(lengths)), np.int32)
    lefts[first:], rights[first:] = model.merges.T
    merged = pair_map(pair_keys(model.merges), room=len(model.merges), first_value=first)
    seams = (np.cumsum(lengths[first:]) - lengths[rights[first:]]).astype(np.int64)
    sieves = sieve_of(lefts[first:], rights[first:]), sieve_of(spelled[seams - 1], spelled[seams])
    first_byte_id = len(model.specials) if model.byte_fallback else 0
    written = model.ids_of_pieces() if model.passing else []
    spellings = offsets_of(np.fromiter(map(len, written), np.int64)), np.fromiter(chain(*written), np.int32)
    tables = Tables(char_ids, trie, merged, *sieves, lefts, rights, shorter, lengths, first_byte_id, *spellings)
    if token := _first_unreachable(tables):
        raise ValueError(f"its merges can never make the token {model.pieces[token]!r}")
    return tables


@kernel
def encode_word(
    tables: Tables, scratch: Scratch, data: np.ndarray, start: int, end: int, ids: np.ndarray, written: int
) -> int:
    """Write the ids of `data[start:end]` from `ids[written]`, and return where they end."""
    symbols, dead_ends, tokens = scratch
    length, at = 0, start
    while at < end:
        symbols[ix(length)] = tables.char_ids[ix(code_point(data, at))]
        dead_ends[ix(length)] = False
        length += 1
        # A branch on the length is usually predicted, and then the next load need not wait.
        at = at + 3 if data[ix(at)] >> 4 == 0xE else at + char_length(data, at)
    symbols[length], dead_ends[length] = 0, False

    count = position = 0
    while position < length:
        token = longest_token(tables.trie, symbols, position)
        while dead_ends[ix(position + tables.lengths[ix(token)])] or (
            count
            and may_hold(tables.seams, symbols[ix(position - 1)], symbols[ix(position)])
            and not _stay_apart(tables, tokens[ix(count - 1)], token, len(tables.lengths))
        ):
            while not tables.shorter[ix(token)]:  # no token fits here, so take back the one before
                dead_ends[ix(position)] = True
                count -= 1
                token = i64(tokens[ix(count)])
                position -= tables.lengths[ix(token)]
            token = i64(tables.shorter[ix(token)])
        tokens[ix(count)] = token
        count += 1
        position += tables.lengths[ix(token)]

    at, position, chars_passed = start, 0, 0
    for index in range(count):
        token = i64(tokens[index])
        if token == UNK and tables.first_byte_id:
            for _ in range(position - chars_passed):
                at += char_length(data, at)
            chars_passed = position
            for byte in range(at, at + char_length(data, at)):
                ids[written] = tables.first_byte_id + data[byte]
                written += 1
        elif len(tables.spellings):
            for entry in range(tables.spelled_from[token], tables.spelled_from[token + 1]):
                ids[written] = tables.spellings[entry]
                written += 1
        else:
            ids[ix(written)] = token
            written += 1
        position += tables.lengths[ix(token)]
    return written


@inlined
def _stay_apart(tables: Tables, first: int, second: int, deadline: int) -> bool:
    """Whether no merge before `deadline` joins the two tokens' facing edges.

    Undo their merges, newest first. Each pair of edge tokens faced each other until one of them was
    merged away, so a merge of the pair before then would have won.
    """
    left, right = i64(first), i64(second)
    while True:
        if may_hold(tables.merged_sieve, left, right):
            joined = get(tables.merged, pair_key(left, right))
            if joined != MISSING and joined < deadline:
                return False
        # Of two equal merges, the one further left goes first.
        deadline, left_is_newer = max(left, right + 1), left > right
        left, right = (
            _either(left_is_newer, tables.rights[ix(left)], left),
            _either(left_is_newer, right, tables.lefts[ix(right)]),
        )
        if (left == 0) | (right == 0):
            return True


@inlined
def _either(condition: bool, if_so: int, if_not: int) -> int:
    """A choice that cannot be predicted, made with no branch."""
    return if_not ^ (if_so ^ if_not) & -i64(condition)


@kernel
def _first_unreachable(tables: Tables) -> int:
    """Training never makes such a token, and the search relies on that; an edited file might hold one."""
    for token in range(len(tables.lefts)):
        if tables.lefts[token] and not _stay_apart(tables, tables.lefts[token], tables.rights[token], token):
            return token
    return 0
