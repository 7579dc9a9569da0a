"""The tokenizer as Python programs use it, with no pipeline."""

import os
import re
import threading
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from beam_tok import storage
from beam_tok.errors import BeamTokError
from beam_tok.keywords import Specials
from beam_tok.options import check_specials
from beam_tok.text.alignment import original_spans
from beam_tok.text.analysers import Analyser
from beam_tok.text.batching import batches_of_texts
from beam_tok.text.texts import Texts
from beam_tok.tokenizer import folder
from beam_tok.tokenizer.encoder import Encoded, Encoder
from beam_tok.tokenizer.model import CONFIG_FILE, Decoder, Model
from beam_tok.tokenizer.stream_decoder import StreamDecoder

if TYPE_CHECKING:
    import pyarrow as pa

_NO_IDS = array("I")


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
    def load(cls, path: storage.PathLike, *, analysers: Iterable[Analyser] = ()) -> Tokenizer:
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

    def __len__(self) -> int:
        return self.model.size

    @cached_property
    def special_ids(self) -> dict[str, int]:
        """The id of each special token, by its spelling."""
        return {token.content: token.id for token in self.model.added_tokens if token.special}

    @cached_property
    def bos_id(self) -> int | None:
        return self._role_id("bos")

    @cached_property
    def eos_id(self) -> int | None:
        return self._role_id("eos")

    @cached_property
    def pad_id(self) -> int | None:
        return self._role_id("pad")

    @cached_property
    def unk_id(self) -> int | None:
        return self._role_id("unk")

    def encode(self, text: str, *, bos: bool = False, eos: bool = False, specials: Specials = "text") -> list[int]:
        try:
            encode = self._local.string_encoders[specials]
        except KeyError:
            encode = self._local.string_encoders[specials] = self._new_string_encoder(specials)
        if not (bos or eos):
            return encode(text)
        first, last = self.wrapping(bos=bos, eos=eos)
        return ([] if first is None else [first]) + encode(text) + ([] if last is None else [last])

    def encode_batch(
        self, texts: Iterable[str], *, bos: bool = False, eos: bool = False, specials: Specials = "text"
    ) -> list[list[int]]:
        rows = []
        for ids, offsets, _ in self._encode_all(texts, bos, eos, specials):
            shared = self._id_objects[ids]  # Equal ids share one int object, which saves time and memory.
            rows += [shared[start:end].tolist() for start, end in pairwise(offsets.tolist())]
        return rows

    def encode_arrow(
        self, texts: Iterable[str], *, bos: bool = False, eos: bool = False, specials: Specials = "text"
    ) -> "pa.ChunkedArray":  # noqa: UP037 - `beam.Map` evaluates annotations, and `pa` is not imported until the call.
        """Like `encode_batch`, but the result is an Arrow column of list<int32>, with no Python object for each id."""
        import pyarrow as pa

        # The ids are copied, because the encoder's own array has room for one id for each byte.
        batches = self._encode_all(texts, bos, eos, specials)
        chunks = [pa.ListArray.from_arrays(offsets.view(np.int32), ids.copy()) for ids, offsets, _ in batches]
        return pa.chunked_array(chunks, pa.list_(pa.int32()))

    def wrapping(self, *, bos: bool, eos: bool) -> tuple[int | None, int | None]:
        """The ids to put before and after a text. It is an error to ask for one that the tokenizer lacks."""
        first, last = self.bos_id if bos else None, self.eos_id if eos else None
        for role, wanted, found in (("bos", bos, first), ("eos", eos, last)):
            if wanted and found is None:
                raise BeamTokError(
                    f"this tokenizer has no token for `{role}`: name one as {role}_token in {CONFIG_FILE}"
                )
        return first, last

    def tokenize(self, text: str, *, specials: Specials = "text") -> list[str]:
        tokens = self.model.tokens
        return [tokens[index] for index in self.encode(text, specials=specials)]

    def tokenize_with_offsets(self, text: str, *, specials: Specials = "text") -> list[tuple[str, int, int, int]]:
        """(token, id, start, end), in code points of `text`. Tokens that share a character share its span."""
        encoded, starts, ends = self._encoder(specials).locate(Texts.from_string(text))
        if (normalised := encoded.texts.joined()) != text:
            firsts, lasts = original_spans(text, normalised, self.model.normal_form)
            is_empty, starts = starts == ends, np.array([*firsts, len(text)])[starts]
            ends = np.where(is_empty, starts, np.array([0, *lasts])[ends])
        ids = encoded.ids.tolist()
        return list(zip(map(self.model.tokens.__getitem__, ids), ids, starts.tolist(), ends.tolist(), strict=True))

    def decode(self, ids: Sequence[int] | np.ndarray, *, keep_special: bool = False) -> str:
        """The text of `ids`. <UNK> is always shown; other special tokens only with `keep_special`."""
        if type(ids) is list:
            try:
                (packed := _NO_IDS[:]).fromlist(ids)  # This is faster than `array("I", ids)`.
                return self._decoders[keep_special](packed)
            except OverflowError, TypeError:
                pass  # The slower check below names the cause.
        ids = np.asarray(ids)
        if not ids.size:
            return ""
        if ids.ndim != 1 or ids.dtype.kind not in "iu":
            raise TypeError("decode takes one sequence of integers")
        if ids.min() < 0 or ids.max() >= self.vocab_size:
            stray = ids.min() if ids.min() < 0 else ids.max()
            raise BeamTokError(f"id {stray} is not in this vocabulary of {self.vocab_size:,}")
        return self._decoders[keep_special](array("I", ids.astype(np.uint32).tobytes()))

    def decode_stream(self, *, keep_special: bool = False) -> StreamDecoder:
        """A decoder that takes one id at a time, and never breaks a character."""
        return StreamDecoder(partial(self.decode, keep_special=keep_special))

    def new_encoder(self, specials: str | None = "text") -> Encoder:
        return self.model.new_encoder(parse_specials=check_specials(specials) == "parse")

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer, (self.model, self.training, self.chat_template)

    def __repr__(self) -> str:
        return f"<Tokenizer of {self.vocab_size:,} tokens, {self.fingerprint[:12]}>"

    def _role_id(self, role: str) -> int | None:
        if (token := self.model.roles.get(role)) is None:
            return None
        return self.special_ids[token] if token in self.special_ids else self.vocab.get(token)

    def _encode_all(self, texts: Iterable[str], bos: bool, eos: bool, specials: str) -> Iterator[Encoded]:
        encoder, wrapping = self._encoder(specials), self.wrapping(bos=bos, eos=eos)
        with ThreadPoolExecutor(1) as pool:
            done = None
            for batch in batches_of_texts(texts):
                if done is None:
                    done = encoder.encode(batch)
                    continue
                # Another thread encodes this batch while the caller uses the one before. It has finished by the time
                # that more texts are asked for, because whatever makes those may use the same encoder.
                coming = pool.submit(encoder.encode, batch)
                yield done.wrapped(*wrapping)
                done = coming.result()
        if done:
            yield done.wrapped(*wrapping)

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
