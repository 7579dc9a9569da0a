"""The tokenizer as Python programs use it, with no pipeline."""

import os
import threading
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from beam_tok import storage
from beam_tok.errors import BeamTokError
from beam_tok.text.analysers import Analyser, require_installed
from beam_tok.text.texts import BATCH_SIZE, Texts, utf8
from beam_tok.tokenizer import folder as files
from beam_tok.tokenizer.bpe.decoder import Decoder
from beam_tok.tokenizer.bpe.encoder import BpeEncoder
from beam_tok.tokenizer.bpe.model import Model
from beam_tok.tokenizer.bpe.short_texts import string_encoder
from beam_tok.tokenizer.encoder import Encoder
from beam_tok.tokenizer.library import ForeignEncoder, ForeignModel
from beam_tok.tokenizer.whole_words import WholeWordEncoder


class Tokenizer:
    """A trained tokenizer. It can be pickled, and shared between threads."""

    def __init__(self, model: Model | ForeignModel, training: dict[str, Any] | None = None) -> None:
        self.model = model
        self.training = training  # the contents of training.json
        self._local = threading.local()

    @classmethod
    def load(cls, path: storage.PathLike, *, analysers: Iterable[Analyser] = ()) -> "Tokenizer":
        """From a folder, a tokenizer.json or a hub name. `analysers` are any of your own that it encodes with."""
        return cls(*files.load(os.fspath(path), analysers))

    def save(self, path: storage.PathLike, *, overwrite: bool = False) -> None:
        files.save(storage.canonical(path), self.model, self.training, overwrite=overwrite)

    @property
    def vocab_size(self) -> int:
        return self.model.size

    @property
    def fingerprint(self) -> str:
        return self.model.fingerprint

    @cached_property
    def vocab(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.model.tokens)}

    def encode(self, text: str) -> list[int]:
        try:
            encode = self._local.encode
        except AttributeError:
            encode = self._local.encode = string_encoder(self._encoder)
        return encode(text)

    def encode_batch(self, texts: Iterable[str]) -> list[list[int]]:
        if isinstance(texts, str):
            raise TypeError("encode_batch takes many strings; for one, use encode")
        rows = []
        for batch in _batches(texts):
            ids, offsets, _ = self._encoder.encode(batch)
            shared = self._id_objects[ids]  # one int object for each id, however often it occurs
            rows += [shared[start:end].tolist() for start, end in pairwise(offsets.tolist())]
        return rows

    def tokenize(self, text: str) -> list[str]:
        tokens = self.model.tokens
        return [tokens[index] for index in self.encode(text)]

    def tokenize_with_offsets(self, text: str) -> list[tuple[str, int, int, int]]:
        """(token, id, start, end), in code points of the normalised text. A character's bytes share its span."""
        encoded, starts, ends = self._encoder.locate(Texts.from_string(text))
        ids = encoded.ids.tolist()
        return list(zip(map(self.model.tokens.__getitem__, ids), ids, starts.tolist(), ends.tolist(), strict=True))

    def decode(self, ids: Sequence[int] | np.ndarray, *, keep_special: bool = False) -> str:
        """The text of `ids`. <UNK> is always shown; other special tokens only with `keep_special`."""
        if type(ids) is list and isinstance(self.model, Model):
            try:
                return self._decoders[keep_special].decode(array("I", ids))
            except (OverflowError, TypeError):
                pass  # checking them, below, finds the cause
        ids = np.asarray(ids)
        if not ids.size:
            return ""
        if ids.ndim != 1 or ids.dtype.kind not in "iu":
            raise TypeError("decode takes one sequence of integers")
        if ids.min() < 0 or ids.max() >= self.vocab_size:
            stray = ids.min() if ids.min() < 0 else ids.max()
            raise BeamTokError(f"id {stray} is not in this vocabulary of {self.vocab_size:,}")
        if isinstance(self.model, ForeignModel):
            return self.model.decode(ids.tolist(), keep_special=keep_special)
        return self._decoders[keep_special].decode(array("I", ids.astype(np.uint32).tobytes()))

    def new_encoder(self) -> Encoder:
        if isinstance(self.model, ForeignModel):
            return ForeignEncoder(self.model)
        require_installed(self.model.analysers)
        return WholeWordEncoder(self.model) if self.model.words else BpeEncoder(self.model)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer, (self.model, self.training)

    def __repr__(self) -> str:
        return f"<Tokenizer of {self.vocab_size:,} tokens, {self.fingerprint[:12]}>"

    @property
    def _encoder(self) -> Encoder:
        if not hasattr(self._local, "encoder"):
            self._local.encoder = self.new_encoder()
        return self._local.encoder

    @cached_property
    def _id_objects(self) -> np.ndarray:
        return np.arange(self.vocab_size).astype(object)

    @cached_property
    def _decoders(self) -> list[Decoder]:
        assert isinstance(self.model, Model)
        return [Decoder(self.model, keep_special=keep) for keep in (False, True)]


def _batches(texts: Iterable[str]) -> Iterator[Texts]:
    batch, size = [], 0
    for text in texts:
        batch.append(utf8(text))
        size += len(batch[-1]) + 1
        if size >= BATCH_SIZE:
            yield Texts.from_bytes(batch)
            batch, size = [], 0
    yield Texts.from_bytes(batch)
