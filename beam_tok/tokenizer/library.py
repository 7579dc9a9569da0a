"""A tokenizer.json that our own engine does not run, such as Unigram or WordPiece, run by the `tokenizers` library."""

import json
import threading
import zlib
from array import array
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

import numpy as np

from beam_tok.errors import require_extra
from beam_tok.text.added_tokens import AddedToken
from beam_tok.text.texts import Texts, offsets_of
from beam_tok.text.utf8 import count_chars
from beam_tok.tokenizer.encoder import Encoded, Encoder, Located
from beam_tok.tokenizer.json_model import JsonModel, fingerprint_of
from beam_tok.tokenizer.model import BYTE_TOKENS, Decoder

_UNSPELLABLE = "\0 \uffff"
_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class LibraryModel(JsonModel):
    reason: str  # Why our own engine does not run this tokenizer.

    @staticmethod
    def of(data: bytes, content: dict[str, Any], config: dict[str, Any], reason: str) -> LibraryModel:
        """Load a tokenizer.json with the library, or raise ValueError. `reason` says why our engine cannot run it."""
        require_extra(f"this tokenizer ({reason})", "tokenizers", "hf")
        model = LibraryModel(zlib.compress(data, 1), config, fingerprint_of(content), reason)
        _for_encoding(model.packed, False)
        return model

    @property
    def engine_name(self) -> str:
        return f"the tokenizers library, because {self.reason}"

    @property
    def extras(self) -> tuple[str, ...]:
        return ("hf",)

    @cached_property
    def tokens(self) -> list[str]:
        last = max(self.library.get_vocab().values())
        return [self.library.id_to_token(index) or "" for index in range(last + 1)]

    @cached_property
    def added_tokens(self) -> tuple[AddedToken, ...]:
        return tuple(
            AddedToken(index, **{name: getattr(token, name) for name in AddedToken._fields[1:]})
            for index, token in sorted(self.library.get_added_tokens_decoder().items())
        )

    @cached_property
    def library(self) -> Any:
        return _load(self.contents().decode("utf-8-sig"))

    def new_encoder(self, *, parse_specials: bool) -> Encoder:
        return _LibraryEncoder(self, parse_specials)

    def new_decoder(self, *, keep_special: bool) -> Decoder:
        special = {token.id for token in self.added_tokens if token.special}
        return _LibraryDecoder(self, set() if keep_special else special - {_for_encoding(self.packed, False)[1]})


class _LibraryDecoder:
    def __init__(self, model: LibraryModel, hidden: set[int]) -> None:
        self._model, self._hidden = model, hidden

    def __call__(self, ids: array[int]) -> str:
        if max(ids, default=0) >= self._model.size:
            raise OverflowError
        shown = [index for index in ids if index not in self._hidden]
        return self._model.library.decode(shown, skip_special_tokens=False)


class _LibraryEncoder(Encoder):
    def __init__(self, model: LibraryModel, parse_specials: bool) -> None:
        with _lock:
            self._library, self.unk_id, self.first_byte_id = _for_encoding(model.packed, parse_specials)

    def encode(self, texts: Texts, starts_record: np.ndarray | None = None) -> Encoded:
        return _collect(self._library.encode_batch_fast(texts.to_strings(), add_special_tokens=False), texts)

    def locate(self, texts: Texts, starts_record: np.ndarray | None = None) -> Located:
        rows = self._library.encode_batch(texts.to_strings(), add_special_tokens=False)
        encoded = _collect(rows, texts)
        spans = np.fromiter(chain.from_iterable(chain.from_iterable(row.offsets for row in rows)), np.int64)
        text_starts = np.repeat(offsets_of(count_chars(texts))[:-1], np.diff(encoded.offsets))
        starts, ends = spans[0::2] + text_starts, spans[1::2] + text_starts
        # The library gives a "▁" that stands for no character the span of the next character. We give it no span.
        is_marker = (encoded.ids == self._library.token_to_id("▁")) & (starts == np.append(starts[1:], -1))
        return Located(encoded, starts, np.where(is_marker, starts, ends))


def _collect(rows: list[Any], texts: Texts) -> Encoded:
    offsets = offsets_of(np.fromiter(map(len, rows), np.int64))
    return Encoded(np.fromiter(chain.from_iterable(row.ids for row in rows), np.int32, offsets[-1]), offsets, texts)


@lru_cache(4)
def _for_encoding(packed: bytes, parse_specials: bool) -> tuple[Any, int, int]:
    """The library's tokenizer with no truncation, padding or dropout; its unknown id; and its first byte token's id."""
    content = json.loads(zlib.decompress(packed)) | {"truncation": None, "padding": None}
    model = content["model"]
    if "merges" in model:
        model["dropout"] = None
    elif not parse_specials:
        # Unigram and WordPiece would find a special token in their vocabulary, so it gets a name that no text has.
        special = {token["content"] for token in content["added_tokens"] if token["special"]} | {model.get("unk_token")}

        def hidden(token: str) -> str:
            return _UNSPELLABLE + token if token in special else token

        content["added_tokens"] = [token | {"content": hidden(token["content"])} for token in content["added_tokens"]]
        if isinstance(model["vocab"], dict):
            model["vocab"] = {hidden(token): index for token, index in model["vocab"].items()}
            model["unk_token"] = hidden(model["unk_token"])
        else:
            model["vocab"] = [(hidden(token), score) for token, score in model["vocab"]]
    library = _load(json.dumps(content))
    library.encode_special_tokens = not parse_specials
    unk_id = library.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
    first, last = (library.token_to_id(BYTE_TOKENS[byte]) or 0 for byte in (0, 255))
    return library, -1 if unk_id is None else unk_id, first if model.get("byte_fallback") and last - first == 255 else 0


def _load(contents: str) -> Any:
    require_extra("this tokenizer", "tokenizers", "hf")
    import tokenizers

    try:
        return tokenizers.Tokenizer.from_str(contents)
    except Exception as error:  # The library raises nothing narrower.
        raise ValueError(error) from None
