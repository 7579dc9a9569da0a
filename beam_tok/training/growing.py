"""A vocabulary while it is being trained. The rounds of training see only this interface."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from beam_tok.tables.symbol_table import with_symbols
from beam_tok.tables.word_table import WordTable
from beam_tok.tokenizer.bpe.encoder import encode_distinct
from beam_tok.tokenizer.bpe.model import BpeModel


class Growing(ABC):
    most_words: int | None = None  # If this is set, no merge makes a token of more words.

    @property
    @abstractmethod
    def pieces(self) -> list[str]:
        """The text of each symbol, by number. Each new merge takes the next number."""

    @property
    @abstractmethod
    def forbidden(self) -> Collection[str]:
        """The texts that no merge may make, because other tokens have them."""

    @abstractmethod
    def with_alphabet(self, chars: str) -> Growing: ...

    @abstractmethod
    def extended(self, merges: np.ndarray) -> Growing: ...

    @abstractmethod
    def to_symbols(self, table: WordTable) -> WordTable:
        """Apply the merges so far to a table of text."""

    def char_counts_of_pieces(self) -> list[int]:
        return list(map(len, self.pieces))

    def may_be_learnt(self) -> list[bool]:
        """A flag for each piece. Two pieces are merged only if at least one of them has it."""
        return [True] * len(self.pieces)


@dataclass(frozen=True, eq=False)
class GrowingModel(Growing):
    """One of our own models, trained from nothing."""

    model: BpeModel

    @property
    def pieces(self) -> list[str]:
        return self.model.pieces

    @property
    def forbidden(self) -> Collection[str]:
        return self.model.reserved

    def with_alphabet(self, chars: str) -> GrowingModel:
        return GrowingModel(replace(self.model, alphabet=chars))

    def extended(self, merges: np.ndarray) -> GrowingModel:
        return GrowingModel(self.model.extended(merges)) if len(merges) else self

    def to_symbols(self, table: WordTable) -> WordTable:
        return with_symbols(table, *encode_distinct(self.model.tables, table.words))
