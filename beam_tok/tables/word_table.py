"""Tables of counted byte strings. The same table holds words, clusters, runs of token ids and pairs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beam_tok.jit.intrinsics import ix
from beam_tok.jit.kernels import kernel
from beam_tok.tables.word_index import GROUP, VALUE, IndexArrays, WordIndex, aim_at, slot_of
from beam_tok.text.scanner import Scanner
from beam_tok.text.texts import Spans, Texts
from beam_tok.text.words import WordSplitter

BUCKETS = 1 << 16
CHUNK_SIZE = 4 << 20


class WordTable(NamedTuple):
    words: Texts
    counts: np.ndarray  # The counts are int64.
    # These are int64 hashes of the words as first counted. A row keeps its hash when its word is turned into ids.
    hashes: np.ndarray

    def select(self, rows: np.ndarray) -> WordTable:
        return WordTable(self.words.select(rows), self.counts[rows], self.hashes[rows])

    def to_dict(self) -> dict[str, int]:
        return dict(zip(self.words.to_strings(), self.counts.tolist(), strict=True))


class WordCounter:
    """Sums the weights of equal byte strings."""

    def __init__(self) -> None:
        self._index = WordIndex()

    def __len__(self) -> int:
        return len(self._index)

    @property
    def size(self) -> int:
        return self._index.size

    @property
    def size_of_long_words(self) -> int:
        return self._index.size_of_long_words

    def add(self, words: Spans, weights: np.ndarray | int = 1) -> None:
        """Add non-empty words, with a weight for each or one for all."""
        weights = np.require(weights, np.int64, ["C", "W"]).reshape(-1)
        for first, last in self._index.steps(words):
            _add(self._index.arrays, words, first, last, weights)

    def add_table(self, table: WordTable) -> None:
        self.add(table.words.spans, table.counts)

    def add_pieces(self, scanner: Scanner | WordSplitter, texts: Texts, weights: np.ndarray | int = 1) -> None:
        """Split texts and add each piece with its text's weight."""
        pieces, firsts = scanner.split(texts)
        self.add(pieces.spans, weights if isinstance(weights, int) else np.repeat(weights, np.diff(firsts)))

    def counts_of(self, words: Spans) -> np.ndarray:
        """Look up each word's count. A word that is not in the table is added to it with a count of zero."""
        counts = np.empty(len(words.starts), np.int64)
        for first, last in self._index.steps(words):
            _look_up(self._index.arrays, words, first, last, counts)
        return counts

    def drain(self) -> Iterator[WordTable]:
        """Yield the counts as small tables, each sorted by bucket, and leave the counter empty."""
        index, self._index = self._index, WordIndex()
        for (data, starts, ends), counts, hashes in index.items():
            order = np.argsort(buckets_of(hashes), kind="stable")
            chunks = np.cumsum((ends - starts)[order] + 20, dtype=np.int64) // CHUNK_SIZE
            for rows in np.split(order, np.flatnonzero(np.diff(chunks)) + 1) if len(order) else ():
                yield WordTable(Spans(data, starts[rows], ends[rows]).gather(), counts[rows], hashes[rows])


def buckets_of(hashes: np.ndarray) -> np.ndarray:
    """Each word's bucket, of BUCKETS. It is the top bits of the hash, because the index uses the bottom bits."""
    return (hashes >> 48).astype(np.uint16)


@kernel
def _add(index: IndexArrays, words: Spans, first: int, last: int, weights: np.ndarray) -> None:
    common_weight = weights[0]
    for group in range(first, last, GROUP):
        size = min(GROUP, last - group)
        aim_at(index, words, group, group + size)
        for word in range(size):
            weight = weights[ix(group + word)] if len(weights) > 1 else common_weight
            index.slots[ix(slot_of(index, words, group, word) + VALUE)] += weight


@kernel
def _look_up(index: IndexArrays, words: Spans, first: int, last: int, counts: np.ndarray) -> None:
    for group in range(first, last, GROUP):
        size = min(GROUP, last - group)
        aim_at(index, words, group, group + size)
        for word in range(size):
            counts[group + word] = index.slots[ix(slot_of(index, words, group, word) + VALUE)]
