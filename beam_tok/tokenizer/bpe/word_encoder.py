"""Encodes one word in linear time, with the ids that applying the merges in order of rank would give.

A row of tokens is a word's encoding exactly when each two neighbours would stay apart if they were encoded alone. So
the search takes the longest token that stays apart from the one before it, and steps back where there is none.

That holds only if each token ranks after its two halves. Llama 3 and Mistral have a few *irregular* tokens that do not.
A word that holds the text of one is merged by rank instead. In any other word, such a token can never be made.
"""

from typing import NamedTuple

import numpy as np

from beam_tok.jit.intrinsics import i64, ix
from beam_tok.jit.kernels import inlined, kernel
from beam_tok.tables.pair_map import MISSING, PairMap, get, pair_key, pair_keys, pair_map
from beam_tok.tables.pair_sieve import may_hold, sieve_of
from beam_tok.text.utf8 import char_length, code_point, code_points
from beam_tok.tokenizer.bpe.pieces import Pieces
from beam_tok.tokenizer.bpe.rank_merging import Links, merge_by_rank, new_links
from beam_tok.tokenizer.bpe.trie import build_trie, longest_token

NO_IDS = np.empty(0, np.uint32), np.empty(0, np.int32)


class Tables(NamedTuple):
    """A vocabulary, laid out for the kernels. Tokens here are `Pieces`. Nothing writes to it, so threads share it."""

    symbol_table: np.ndarray  # The piece for each code point, or for each byte.
    trie: np.ndarray
    irregular: np.ndarray  # A trie of only the irregular tokens. It is empty if there are none.
    merged: PairMap  # From (left, right) to the token that joins them.
    merged_sieve: np.ndarray  # A quick first test for the same pairs.
    seams: np.ndarray  # A sieve of the pairs of symbols that stand side by side in some token.
    lefts: np.ndarray  # These are each token's two halves, or 0 for a symbol.
    rights: np.ndarray
    shorter: np.ndarray  # Each token's longest proper prefix that is also a token.
    lengths: np.ndarray  # Each token's length in symbols.
    numbers: np.ndarray  # Entry n is n, because in `merged` a token's number is also its rank.
    first_byte_id: int  # The id of <0x00>, or 0 if unknown characters are not spelled in bytes.
    # Piece p is written as ids[id_offsets[p]:id_offsets[p + 1]]. If these are empty, each piece is its own id.
    id_offsets: np.ndarray
    ids: np.ndarray


class Scratch(NamedTuple):
    """Room for one word. Each array is longer than the word's bytes."""

    symbols: np.ndarray
    dead_ends: np.ndarray
    tokens: np.ndarray
    links: Links


def new_scratch(size: int) -> Scratch:
    symbols, tokens = np.empty((2, size + 1), np.int32)
    return Scratch(symbols, np.empty(size + 1, np.bool_), tokens, new_links(size))


def build_tables(pieces: Pieces, *, first_byte_id: int = 0, ids: tuple[np.ndarray, np.ndarray] = NO_IDS) -> Tables:
    """Raises ValueError if the merges can never make one of the pieces."""
    first, merges, symbol_table = pieces.first_merged, pieces.merges, pieces.symbol_table()
    lengths = np.fromiter(map(len, pieces.texts), np.int32)
    lengths[:first] = 1
    numbers, spelled = np.arange(len(lengths), dtype=np.int32), symbol_table[code_points("".join(pieces.texts[first:]))]
    (trie, shorter), irregular = build_trie(spelled, lengths, first), np.empty(0, np.int32)
    if (is_irregular := (merges > numbers[first:, None]).any(1)).any():
        own_lengths = np.concatenate((lengths[:first], lengths[first:][is_irregular]))
        irregular, _ = build_trie(spelled[np.repeat(is_irregular, lengths[first:])], own_lengths, first)
    lefts, rights = np.zeros((2, len(lengths)), np.int32)
    lefts[first:], rights[first:] = merges.T
    merged = pair_map(pair_keys(merges), room=len(merges), first_value=first)
    seams = (np.cumsum(lengths[first:]) - lengths[rights[first:]]).astype(np.int64)
    sieves = sieve_of(lefts[first:], rights[first:]), sieve_of(spelled[seams - 1], spelled[seams])
    by_token = lefts, rights, shorter, lengths, numbers
    tables = Tables(symbol_table, trie, irregular, merged, *sieves, *by_token, first_byte_id, *ids)
    if not len(irregular) and (token := _first_unreachable(tables)):
        raise ValueError(f"its merges can never make the token {pieces.texts[token]!r}")
    return tables


@kernel
def encode_word(
    tables: Tables, scratch: Scratch, data: np.ndarray, start: int, end: int, ids: np.ndarray, written: int
) -> int:
    """Write the ids of `data[start:end]` from `ids[written]` on, and return where they end."""
    length = _read_symbols(tables.symbol_table, scratch, data, start, end)
    if len(tables.irregular) and _holds_token(tables.irregular, scratch.symbols, length):
        count, _ = merge_by_rank(scratch.symbols, length, tables.merged, tables.numbers, scratch.links)
        tokens = scratch.symbols
    else:
        tokens, count = scratch.tokens, _search(tables, scratch, length)

    at, position, chars_passed = start, 0, 0
    for index in range(count):
        token = i64(tokens[index])
        if token == 0 and tables.first_byte_id:
            for _ in range(position - chars_passed):
                at += char_length(data, at)
            chars_passed = position
            for byte in range(at, at + char_length(data, at)):
                ids[written] = tables.first_byte_id + data[byte]
                written += 1
        elif len(tables.ids):
            for entry in range(tables.id_offsets[ix(token)], tables.id_offsets[ix(token + 1)]):
                ids[ix(written)] = tables.ids[ix(entry)]
                written += 1
        else:
            ids[ix(written)] = token
            written += 1
        position += tables.lengths[ix(token)]
    return written


@inlined
def _holds_token(trie: np.ndarray, symbols: np.ndarray, length: int) -> bool:
    for at in range(length - 1):  # noqa: SIM110
        if longest_token(trie, symbols, at) != symbols[ix(at)]:
            return True
    return False


@inlined
def _read_symbols(symbol_table: np.ndarray, scratch: Scratch, data: np.ndarray, start: int, end: int) -> int:
    symbols, dead_ends, length, at = scratch.symbols, scratch.dead_ends, 0, start
    if len(symbol_table) == 256:
        for at in range(start, end):
            symbols[ix(length)], dead_ends[ix(length)] = symbol_table[data[ix(at)]], False
            length += symbols[ix(length)] != 0  # `tokenizers` drops a byte that the vocabulary lacks.
    else:
        while at < end:
            symbols[ix(length)], dead_ends[ix(length)] = symbol_table[ix(code_point(data, at))], False
            length += 1
            # A branch on the length is usually predicted, and then the next load need not wait.
            at = at + 3 if data[ix(at)] >> 4 == 0xE else at + char_length(data, at)
    symbols[length], dead_ends[length] = 0, False
    return length


@inlined
def _search(tables: Tables, scratch: Scratch, length: int) -> int:
    """Write the word's tokens, and return how many there are."""
    symbols, dead_ends, tokens, _ = scratch
    count = position = 0
    while position < length:
        token = longest_token(tables.trie, symbols, position)
        while dead_ends[ix(position + tables.lengths[ix(token)])] or (
            count
            and may_hold(tables.seams, symbols[ix(position - 1)], symbols[ix(position)])
            and not _stay_apart(tables, tokens[ix(count - 1)], token, len(tables.lengths))
        ):
            while not tables.shorter[ix(token)]:  # No token fits here, so the one before is taken back.
                dead_ends[ix(position)] = True
                count -= 1
                token = i64(tokens[ix(count)])
                position -= tables.lengths[ix(token)]
            token = i64(tables.shorter[ix(token)])
        tokens[ix(count)] = token
        count += 1
        position += tables.lengths[ix(token)]
    return count


@inlined
def _stay_apart(tables: Tables, first: int, second: int, deadline: int) -> bool:
    """Whether the two tokens, side by side, are left as two by all the merges that rank before `deadline`.

    Take "ab" and "cd". Before they were made, "b" touched "c". If "bc" is a token that ranks before both, it would
    have been made instead. So this undoes their merges, newest first, and checks each pair that touched on the way.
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
    """Choose without a branch, because the CPU could not predict this condition."""
    return if_not ^ (if_so ^ if_not) & -i64(condition)


@kernel
def _first_unreachable(tables: Tables) -> int:
    """The first token that its own text does not encode to, or 0. The search relies on there being none."""
    for token in range(len(tables.lefts)):
        if tables.lefts[token] and not _stay_apart(tables, tables.lefts[token], tables.rights[token], token):
            return token
    return 0
