"""The BPE model that we train."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from beam_tok.text.added_tokens import AddedToken
from beam_tok.text.scanner_tables import scanner_for
from beam_tok.text.texts import offsets_of
from beam_tok.text.words import WordSplitter
from beam_tok.tokenizer.bpe import hf_format
from beam_tok.tokenizer.bpe.encoder import BpeEncoder
from beam_tok.tokenizer.bpe.engine import Engine, shared_engine
from beam_tok.tokenizer.bpe.pieces import Pieces
from beam_tok.tokenizer.bpe.short_texts import string_encoder
from beam_tok.tokenizer.bpe.word_encoder import NO_IDS, Tables, build_tables
from beam_tok.tokenizer.encoder import Encoder
from beam_tok.tokenizer.model import BYTE_TOKENS, CONFIG_FILE, HF_FILE, UNK, read_added_tokens, to_json_bytes
from beam_tok.tokenizer.trained_model import TrainedModel


@dataclass(frozen=True, eq=False, kw_only=True)
class BpeModel(TrainedModel):
    """Its pieces are, in order: the special tokens, the byte tokens if any, the alphabet, and one for each merge.

    The pieces are numbered in that order to give the ids. Only the `ngram` model has `passing` pieces, which get no
    id. Such a piece is a step towards a longer token, and where one is left over, it is written as its two halves.
    """

    kind = "bpe"

    byte_fallback: bool
    alphabet: str
    merges: np.ndarray  # Each int32 row is (left piece, right piece).
    passing: frozenset[int] = frozenset()
    # A loaded model keeps what other tools have set in its two files, such as a chat template, for saving again.
    hf_settings: Mapping[str, Any] = field(default_factory=dict)
    hf_config: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_plain_bpe(self) -> bool:
        """Whether other libraries can give the same ids, so that the model is saved as a tokenizer.json."""
        return not (self.passing or self.analysers)

    @property
    def reserved(self) -> tuple[str, ...]:
        """The tokens that merging never makes."""
        return self.specials + (BYTE_TOKENS if self.byte_fallback else ())

    @property
    def first_merged(self) -> int:
        return len(self.reserved) + len(self.alphabet)

    @property
    def size(self) -> int:
        return self.first_merged + len(self.merges) - len(self.passing)

    @cached_property
    def pieces(self) -> list[str]:
        pieces = [*self.reserved, *self.alphabet]
        for left, right in zip(*self.merges.T.tolist(), strict=True):
            pieces.append(pieces[left] + pieces[right])
        return pieces

    @cached_property
    def tokens(self) -> list[str]:
        return [piece for n, piece in enumerate(self.pieces) if n not in self.passing] if self.passing else self.pieces

    @cached_property
    def fingerprint(self) -> str:
        extras = None if self.is_plain_bpe else [sorted(self.passing), []]
        return self.hash_of(self.reserved, self.alphabet, self.merges, extras)

    @property
    def added_tokens(self) -> tuple[AddedToken, ...]:
        stored = {token.id: token for token in read_added_tokens(self.hf_settings.get("added_tokens", []))}
        return tuple(stored.get(token.id, token) for token in super().added_tokens)

    @property
    def has_unknowns(self) -> bool:
        return not (self.byte_fallback and list(self.roles.values()).count(self.specials[UNK]) > 1)

    def ids_of_pieces(self) -> list[list[int]]:
        """The ids that each piece is written as."""
        written, next_id = [[piece] for piece in range(self.first_merged)], self.first_merged
        for piece, (left, right) in enumerate(self.merges.tolist(), self.first_merged):
            written.append(written[left] + written[right] if piece in self.passing else [next_id])
            next_id += piece not in self.passing
        return written

    def merged_ids(self) -> list[list[int]]:
        written, merges = self.ids_of_pieces(), enumerate(self.merges.tolist(), self.first_merged)
        return [written[left] + written[right] for piece, (left, right) in merges if piece not in self.passing]

    def extended(self, merges: np.ndarray) -> BpeModel:
        return replace(self, merges=np.concatenate((self.merges, merges), dtype=np.int32))

    def text_encoder(self) -> Encoder:
        return BpeEncoder(self.engine)

    def string_encoder(self, encoder: Encoder) -> Callable[[str], list[int]]:
        return string_encoder(self.engine, encoder)

    def spellings(self) -> list[bytes]:
        spellings = super().spellings()
        if self.byte_fallback:
            spellings[len(self.specials) : len(self.reserved)] = (bytes([byte]) for byte in range(256))
        return spellings

    def files(self) -> dict[str, bytes]:
        if not self.is_plain_bpe:
            return super().files()
        contents = {CONFIG_FILE: hf_format.config_json(self), HF_FILE: hf_format.tokenizer_json(self)}
        return {name: to_json_bytes(content) for name, content in contents.items()}

    def vocabulary_json(self) -> dict[str, Any]:
        return {
            "byte_fallback": self.byte_fallback,
            "alphabet": self.alphabet,
            "merges": self.merges.tolist(),
            "passing": sorted(self.passing),
        }

    @staticmethod
    def vocabulary_fields(content: dict[str, Any]) -> dict[str, Any]:
        return {
            "byte_fallback": bool(content["byte_fallback"]),
            "alphabet": content["alphabet"],
            "merges": np.array(content["merges"], np.int32).reshape(len(content["merges"]), 2),
            "passing": frozenset(content["passing"]),
        }

    @staticmethod
    def from_tokenizer_json(content: dict[str, Any], config: dict[str, Any]) -> BpeModel:
        """Raises ValueError, or a look-up error, unless the file is as we write it, apart from harmless settings."""
        model = BpeModel(**hf_format.model_fields(content, config))
        model.check()
        hf_format.check_agreement(model, content)
        return model

    def check(self) -> None:
        merged = range(self.first_merged, self.first_merged + len(self.merges))
        in_order = ((self.merges >= len(self.reserved)) & (self.merges < np.array(merged)[:, None])).all()
        if not in_order or not all(piece in merged for piece in self.passing):
            raise ValueError("its vocabulary and merges do not agree")
        # Such a model would have the fingerprint of one with byte fallback, and so be given that one's tables.
        if self.specials[-len(BYTE_TOKENS) :] == BYTE_TOKENS:
            raise ValueError("it has byte tokens, but no byte fallback")
        super().check()
        if len(set(self.pieces)) < len(self.pieces):
            raise ValueError("its vocabulary and merges do not agree: a piece is made twice")
        _ = self.engine  # Building the encoder's tables finds any token that the merges can never make.

    @property
    def engine(self) -> Engine:
        engine = self._shared_engine
        splitter = WordSplitter(self.pattern, self.analysers) if self.analysers else scanner_for("word", self.pattern)
        # Models of one fingerprint share their tables, but the two fields that are replaced here may differ.
        return engine._replace(splitters=(splitter,), unk_id=UNK if self.has_unknowns else -1)

    @property
    def tables(self) -> Tables:
        return self._shared_engine.tables

    @property
    def _shared_engine(self) -> Engine:
        return shared_engine(self.fingerprint, self._build_engine)

    def _build_engine(self) -> Engine:
        ids, first_byte_id = NO_IDS, len(self.specials) * self.byte_fallback
        if self.passing:
            written = self.ids_of_pieces()
            ids = offsets_of(np.fromiter(map(len, written), np.int64)), np.fromiter(chain(*written), np.int32)
        tables = build_tables(
            Pieces(self.pieces, len(self.reserved), self.merges), first_byte_id=first_byte_id, ids=ids
        )
        lengths = np.delete(tables.lengths, list(self.passing))
        if self.byte_fallback:
            lengths[first_byte_id + 0x80 : first_byte_id + 0xC0] = 0  # A character is counted at its first byte.
        return Engine(self.normalize, (), tables, lengths, UNK)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("pieces", "tokens")}
