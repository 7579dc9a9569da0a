"""A BPE vocabulary in the form that the encoder's tables are built from, whoever trained it."""

from typing import NamedTuple

import numpy as np

from beam_tok.jit.intrinsics import i64
from beam_tok.jit.kernels import kernel
from beam_tok.tables.pair_map import MISSING, PairMap, pair_keys, pair_map
from beam_tok.text.texts import offsets_of
from beam_tok.text.utf8 import CODE_POINTS, code_points
from beam_tok.tokenizer.bpe.rank_merging import Links, merge_by_rank, new_links


class Pieces(NamedTuple):
    """Pieces are numbered apart from ids: first some reserved ones, then the alphabet, then one for each merge by rank.

    Piece 0 stands for any symbol outside the alphabet. In a byte-level vocabulary, a text has one character for each
    byte, as if it were Latin-1.
    """

    texts: list[str]
    first_symbol: int
    merges: np.ndarray  # Each int32 row is (left piece, right piece).
    is_byte_level: bool = False

    @property
    def first_merged(self) -> int:
        return len(self.texts) - len(self.merges)

    def symbol_table(self) -> np.ndarray:
        """The piece for each code point or byte."""
        table = np.zeros(256 if self.is_byte_level else CODE_POINTS, np.int32)
        alphabet = self.texts[self.first_symbol : self.first_merged]
        table[code_points("".join(alphabet))] = np.arange(self.first_symbol, self.first_merged)
        return table


def reachable_pieces(texts: dict[int, str], merges: np.ndarray, *, is_byte_level: bool) -> tuple[Pieces, np.ndarray]:
    """The pieces of a vocabulary, and each one's id. `texts` are by id, and each merge is (left id, right id, new id).

    A published vocabulary may list several merges for one token. Only one of them can ever apply: the last merge in
    encoding the token's own text. So that one is kept. A token whose text encodes to other tokens is no piece.
    """
    symbol_ids = sorted(index for index, text in texts.items() if len(text) == 1)
    long_ids = sorted(texts.keys() & set(merges[:, 2].tolist()))
    # In the kernel every id is one more, because a pair map has no room for the pair (0, 0).
    table = np.zeros(CODE_POINTS, np.int32)
    table[code_points("".join(texts[index] for index in symbol_ids))] = np.array(symbol_ids) + 1
    symbols = table[code_points("".join(texts[index] for index in long_ids))]
    lengths = np.fromiter((len(texts[index]) for index in long_ids), np.int64, len(long_ids))
    ranks, last_ranks = pair_map(pair_keys(merges + 1), room=len(merges)), np.empty(len(long_ids), np.int64)
    links = new_links(int(lengths.max(initial=0)))
    _find_last_merges(symbols, offsets_of(lengths), ranks, (merges[:, 2] + 1).astype(np.int32), links, last_ranks)

    kept = merges[np.sort(last_ranks[last_ranks != MISSING])]
    ids = np.concatenate(([-1], symbol_ids, kept[:, 2])).astype(np.int32)
    piece_of = np.zeros(max(texts) + 1, np.int32)
    piece_of[ids[1:]] = np.arange(1, len(ids))
    return Pieces(["", *map(texts.__getitem__, ids[1:].tolist())], 1, piece_of[kept[:, :2]], is_byte_level), ids


@kernel
def _find_last_merges(
    symbols: np.ndarray, offsets: np.ndarray, ranks: PairMap, made: np.ndarray, links: Links, last_ranks: np.ndarray
) -> None:
    for token in range(len(last_ranks)):
        start, end = i64(offsets[token]), i64(offsets[token + 1])
        count, rank = merge_by_rank(symbols[start:end], end - start, ranks, made, links)
        last_ranks[token] = rank if count == 1 else MISSING
