"""The tokenizer as Python programs use it, with no pipeline."""

import os
import re
import threading
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from beam_tok import storage
from beam_tok.errors import BeamTokError
from beam_tok.keywords import Specials
from beam_tok.options import check_specials
from beam_tok.text.analysers import Analyser
from beam_tok.text.texts import BATCH_SIZE, Texts, utf8
from beam_tok.tokenizer import folder
from beam_tok.tokenizer.encoder import Encoder
from beam_tok.tokenizer.model import Decoder, Model


class Tokenizer:
    """A tokenizer, ours or someone else's. It can be pickled, and shared between threads.

    In the methods that encode, `specials` says what to do with text that spells a special token, such as "<EOS>".
    With "text" it is encoded like any other text. With "parse" it gets the special token's id.
    """

    def __init__(self, model: Model, training: dict[str, Any] | None = None, chat_template: bytes | None = None):
        self.model = model
        self.training = training  # These are the contents of training.json.
        self.chat_template = chat_template
        self._local = _ThreadState()

    @classmethod
    def load(cls, path: storage.PathLike, *, analysers: Iterable[Analyser] = ()) -> "Tokenizer":
        """Load a folder, a tokenizer.json or a hub name. If it encodes with your own analysers, pass them too."""
        return cls(*folder.load(os.fspath(path), analysers))

    def save(self, path: storage.PathLike, *, overwrite: bool = False) -> None:
        stored = folder.Stored(self.model, self.training, self.chat_template)
        folder.save(storage.canonical(path), stored, overwrite=overwrite)

    @property
    def vocab_size(self) -> int:
        return self.model.size

    @property
    def fingerprint(self) -> str:
        return self.model.fingerprint

    @cached_property
    def vocab(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.model.tokens)}

    def encode(self, text: str, *, specials: Specials = "text") -> list[int]:
        try:
            encode = self._local.string_encoders[specials]
        except KeyError:
            encode = self._local.string_encoders[specials] = self._new_string_encoder(specials)
        return encode(text)

    def encode_batch(self, texts: Iterable[str], *, specials: Specials = "text") -> list[list[int]]:
        if isinstance(texts, str):
            raise TypeError("encode_batch takes many strings; for one, use encode")
        rows = []
        for batch in _batches(texts):
            ids, offsets, _ = self._encoder(specials).encode(batch)
            shared = self._id_objects[ids]  # Equal ids share one int object, which saves time and memory.
            rows += [shared[start:end].tolist() for start, end in pairwise(offsets.tolist())]
        return rows

    def tokenize(self, text: str, *, specials: Specials = "text") -> list[str]:
        tokens = self.model.tokens
        return [tokens[index] for index in self.encode(text, specials=specials)]

    def tokenize_with_offsets(self, text: str, *, specials: Specials = "text") -> list[tuple[str, int, int, int]]:
        """(token, id, start, end), in code points of the normalised text. A character's bytes share its span."""
        encoded, starts, ends = self._encoder(specials).locate(Texts.from_string(text))
        ids = encoded.ids.tolist()
        return list(zip(map(self.model.tokens.__getitem__, ids), ids, starts.tolist(), ends.tolist(), strict=True))

    def decode(self, ids: Sequence[int] | np.ndarray, *, keep_special: bool = False) -> str:
        """The text of `ids`. <UNK> is always shown; other special tokens only with `keep_special`."""
        if type(ids) is list:
            try:
                return self._decoders[keep_special].decode(array("I", ids))
            except (OverflowError, TypeError):
                pass  # The slower check below names the cause.
        ids = np.asarray(ids)
        if not ids.size:
            return ""
        if ids.ndim != 1 or ids.dtype.kind not in "iu":
            raise TypeError("decode takes one sequence of integers")
        if ids.min() < 0 or ids.max() >= self.vocab_size:
            stray = ids.min() if ids.min() < 0 else ids.max()
            raise BeamTokError(f"id {stray} is not in this vocabulary of {self.vocab_size:,}")
        return self._decoders[keep_special].decode(array("I", ids.astype(np.uint32).tobytes()))

    def new_encoder(self, specials: str | None = "text") -> Encoder:
        return self.model.new_encoder(parse_specials=check_specials(specials) == "parse")

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer, (self.model, self.training, self.chat_template)

    def __repr__(self) -> str:
        return f"<Tokenizer of {self.vocab_size:,} tokens, {self.fingerprint[:12]}>"

    def _encoder(self, specials: str) -> Encoder:
        if specials not in self._local.encoders:
            self._local.encoders[specials] = self.new_encoder(specials)
        return self._local.encoders[specials]

    def _new_string_encoder(self, specials: str) -> Callable[[str], list[int]]:
        general = self._encoder(specials)
        quick = self.model.string_encoder(general)
        added = [token for token in self.model.added_tokens if specials == "parse" or not token.special]
        if not added:
            return quick
        # Normalisation can make a token out of other text, so text that is not ASCII might hold a normalised token.
        beyond_ascii = ["[^\\x00-\\x7f]"] * any(token.normalized for token in added)
        may_hold = re.compile("|".join([*(re.escape(token.content) for token in added), *beyond_ascii])).search
        return lambda text: general.encode_string(text) if may_hold(text) else quick(text)

    @cached_property
    def _id_objects(self) -> np.ndarray:
        return np.arange(self.vocab_size).astype(object)

    @cached_property
    def _decoders(self) -> list[Decoder]:
        return [self.model.new_decoder(keep_special=keep) for keep in (False, True)]


class _ThreadState(threading.local):
    """An encoder has a cache that it writes to, so each thread has its own, for each choice of `specials`."""

    def __init__(self) -> None:
        self.encoders: dict[str, Encoder] = {}
        self.string_encoders: dict[str, Callable[[str], list[int]]] = {}


def _batches(texts: Iterable[str]) -> Iterator[Texts]:
    batch, size = [], 0
    for text in texts:
        batch.append(utf8(text))
        size += len(batch[-1]) + 1
        if size >= BATCH_SIZE:
            yield Texts.from_bytes(batch)
            batch, size = [], 0
    yield Texts.from_bytes(batch)
