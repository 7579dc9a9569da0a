"""Someone else's tokenizer.json, run through the `tokenizers` library."""

import contextlib
import json
import os
import re
import threading
import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

import numpy as np
import xxhash

from beam_tok.errors import BeamTokError, require_extra
from beam_tok.text.texts import Texts, offsets_of
from beam_tok.text.utf8 import count_chars
from beam_tok.tokenizer.bpe.model import BYTE_TOKENS
from beam_tok.tokenizer.encoder import Encoded, Encoder, Located

_USUAL_ENDS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "<EOS>", "[SEP]")
_UNSPELLABLE = "\0 \uffff"
_lock = threading.Lock()


def is_hub_name(name: str) -> bool:
    """OWNER/NAME, unless OWNER is a folder here: a mistyped path must not fetch a stranger's tokenizer."""
    match = re.fullmatch(r"(\w[-\w.]*)/\w[-\w.]*", name)
    return bool(match and not os.path.lexists(match[1]) and not name.endswith(".json"))


def download(name: str) -> str:
    require_extra(
        f"no tokenizer at {name}: it is no folder here, and if it is a hub's name, fetching it", "huggingface_hub", "hf"
    )
    from huggingface_hub import errors, hf_hub_download

    try:
        folder = os.path.dirname(hf_hub_download(name, "tokenizer.json"))
        with contextlib.suppress(errors.EntryNotFoundError):
            hf_hub_download(name, "tokenizer_config.json", revision=os.path.basename(folder))
    except Exception as error:  # its HTTP client has errors of its own
        cause = str(error).strip().partition("\n")[0]
        raise BeamTokError(f"no tokenizer at {name}: it is no folder here, and the hub says: {cause}") from None
    return folder


@dataclass(frozen=True, eq=False)
class ForeignModel:
    packed: bytes  # the file, compressed, since it travels in the job's graph
    config: dict[str, Any]
    fingerprint: str

    @staticmethod
    def of(data: bytes, content: dict[str, Any], config: dict[str, Any]) -> "ForeignModel":
        """Raises ValueError for a file that the library cannot load."""
        deciding = {name: content.get(name) for name in ("added_tokens", "normalizer", "pre_tokenizer")}
        fingerprint = xxhash.xxh3_128_hexdigest(json.dumps([deciding, content["model"]], sort_keys=True).encode())
        model = ForeignModel(zlib.compress(data, 1), config, fingerprint)
        _for_encoding(model.packed)
        return model

    def contents(self) -> bytes:
        return zlib.decompress(self.packed)

    @cached_property
    def tokens(self) -> list[str]:
        return [
            self._as_stored.id_to_token(index) or "" for index in range(max(self._as_stored.get_vocab().values()) + 1)
        ]

    @property
    def size(self) -> int:
        return len(self.tokens)

    @cached_property
    def eos_id(self) -> int:
        named = (self.config.get(name) for name in ("eos_token", "sep_token"))
        for token in (*(token["content"] if isinstance(token, dict) else token for token in named), *_USUAL_ENDS):
            if token and (index := self._as_stored.token_to_id(token)) is not None:
                return index
        raise BeamTokError("this tokenizer names no token for --eos: add eos_token to its tokenizer_config.json")

    def decode(self, ids: list[int], *, keep_special: bool) -> str:
        added = self._as_stored.get_added_tokens_decoder()
        unk_id = _for_encoding(self.packed)[1]
        shown = [
            index for index in ids if keep_special or index == unk_id or not (index in added and added[index].special)
        ]
        return self._as_stored.decode(shown, skip_special_tokens=False)

    @cached_property
    def _as_stored(self) -> Any:
        return _load(self.contents().decode("utf-8-sig"))

    def __reduce__(self) -> tuple[Any, ...]:
        return ForeignModel, (self.packed, self.config, self.fingerprint)


class ForeignEncoder(Encoder):
    def __init__(self, model: ForeignModel) -> None:
        with _lock:
            self._library, self.unk_id, self.first_byte_id = _for_encoding(model.packed)

    def encode(self, texts: Texts) -> Encoded:
        return _collect(self._library.encode_batch_fast(texts.to_strings(), add_special_tokens=False), texts)

    def locate(self, texts: Texts) -> Located:
        rows = self._library.encode_batch(texts.to_strings(), add_special_tokens=False)
        encoded = _collect(rows, texts)
        spans = np.fromiter(chain.from_iterable(chain.from_iterable(row.offsets for row in rows)), np.int64)
        text_starts = np.repeat(offsets_of(count_chars(texts))[:-1], np.diff(encoded.offsets))
        starts, ends = spans[0::2] + text_starts, spans[1::2] + text_starts
        # A word marker that stands for no character is given the next token's, which would look like a cut in it.
        is_marker = (encoded.ids == self._library.token_to_id("▁")) & (starts == np.append(starts[1:], -1))
        return Located(encoded, starts, np.where(is_marker, starts, ends))


def _collect(rows: list[Any], texts: Texts) -> Encoded:
    offsets = offsets_of(np.fromiter(map(len, rows), np.int64))
    return Encoded(np.fromiter(chain.from_iterable(row.ids for row in rows), np.int32, offsets[-1]), offsets, texts)


@lru_cache(4)
def _for_encoding(packed: bytes) -> tuple[Any, int, int]:
    """The library's tokenizer, set to treat all text as text; its unknown id; and its first byte token's."""
    content = json.loads(zlib.decompress(packed)) | {"truncation": None, "padding": None}
    model = content["model"]
    if "merges" in model:
        model["dropout"] = None
    else:
        # These models match whole entries of their vocabulary, special ones too, so those are renamed.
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
    library.encode_special_tokens = True
    unk_id = library.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
    first, last = (library.token_to_id(BYTE_TOKENS[byte]) or 0 for byte in (0, 255))
    return library, -1 if unk_id is None else unk_id, first if model.get("byte_fallback") and last - first == 255 else 0


def _load(contents: str) -> Any:
    require_extra("a tokenizer that is not beam_tok's", "tokenizers", "hf")
    import tokenizers

    try:
        return tokenizers.Tokenizer.from_str(contents)
    except Exception as error:  # the library raises nothing narrower
        raise ValueError(error) from None
