"""A model: all that decides the ids of a text."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from beam_tok.options import MAX_VOCAB_SIZE, NORMALISATIONS, analyser_name
from beam_tok.text.analysers import Analyser
from beam_tok.text.pattern import read_pattern

UNK, BOS, EOS, PAD = range(4)
BYTE_TOKENS = tuple(f"<0x{byte:02X}>" for byte in range(256))


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """Its pieces are the special tokens, the bytes if any, the alphabet, one for each merge, and any whole words.

    Each piece in turn gets an id, except the `passing` ones. Those are only steps towards a longer token,
    and where one is left over, it is written as its halves.
    """

    specials: tuple[str, ...]
    byte_fallback: bool
    alphabet: str
    merges: np.ndarray  # int32 rows of (left piece, right piece)
    normalize: str
    pattern: str
    passing: frozenset[int] = frozenset()
    words: tuple[str, ...] = ()
    analysers: tuple[Analyser, ...] = ()  # those that encoding uses

    @property
    def is_plain_bpe(self) -> bool:
        return not (self.passing or self.words or self.analysers)

    @property
    def reserved(self) -> tuple[str, ...]:
        """The tokens that no text spells."""
        return self.specials + (BYTE_TOKENS if self.byte_fallback else ())

    @property
    def first_merged(self) -> int:
        return len(self.reserved) + len(self.alphabet)

    @property
    def size(self) -> int:
        return self.first_merged + len(self.merges) + len(self.words) - len(self.passing)

    @cached_property
    def pieces(self) -> list[str]:
        pieces = [*self.reserved, *self.alphabet]
        for left, right in zip(*self.merges.T.tolist(), strict=True):
            pieces.append(pieces[left] + pieces[right])
        return pieces + list(self.words)

    @cached_property
    def tokens(self) -> list[str]:
        return [piece for n, piece in enumerate(self.pieces) if n not in self.passing] if self.passing else self.pieces

    def spell_pieces(self) -> tuple[list[list[int]], list[list[int]]]:
        """The ids that each piece is written as, and the ids that each merged token joins."""
        written, joined = [[piece] for piece in range(self.first_merged)], []
        for piece, (left, right) in enumerate(self.merges.tolist(), self.first_merged):
            if piece not in self.passing:
                joined.append(written[left] + written[right])
            written.append(
                written[left] + written[right] if piece in self.passing else [self.first_merged + len(joined) - 1]
            )
        return written, joined

    @cached_property
    def fingerprint(self) -> str:
        """Equal for models that give the same ids, however their files are laid out."""
        settings = "\0".join((self.normalize, self.pattern, *self.reserved, self.alphabet, ""))
        if not self.is_plain_bpe:
            settings += json.dumps([sorted(self.passing), self.words, list(map(analyser_name, self.analysers))])
        return xxhash.xxh3_128_hexdigest(settings.encode() + self.merges.astype("<i4").tobytes())

    def check(self) -> None:
        """For a model read from a file: raise ValueError at anything that the kernels could not take."""
        read_pattern(self.pattern)
        merged = range(self.first_merged, self.first_merged + len(self.merges))
        in_order = ((self.merges >= len(self.reserved)) & (self.merges < np.array(merged)[:, None])).all()
        if not in_order or not all(piece in merged for piece in self.passing):
            raise ValueError("its vocabulary and merges do not agree")
        if len(set(self.pieces)) < len(self.pieces) or not all(isinstance(p, str) and p for p in self.pieces):
            raise ValueError("its vocabulary and merges do not agree: a token is empty, or made twice")
        if len(self.specials) <= PAD or len(self.pieces) > MAX_VOCAB_SIZE or self.normalize not in NORMALISATIONS:
            raise ValueError("its special tokens, size or normaliser are not beam_tok's")

    def extended(self, merges: np.ndarray) -> "Model":
        return replace(self, merges=np.concatenate((self.merges, merges), dtype=np.int32))

    @property
    def eos_id(self) -> int:
        return EOS

    def without_merges(self) -> "Model":
        return replace(self, merges=self.merges[:0])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("pieces", "tokens")}
