"""What all models that are kept as a tokenizer.json have in common, whichever engine runs them."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import xxhash

from beam_tok.options import MAX_VOCAB_SIZE
from beam_tok.tokenizer.auto_class import module_files
from beam_tok.tokenizer.model import CONFIG_FILE, HF_FILE, Model, roles_in, to_json_bytes

_USUAL_EOS_TOKENS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "<EOS>", "[SEP]")


def fingerprint_of(content: dict[str, Any]) -> str:
    """Stored datasets hold the fingerprint, so the way that it is computed must never change."""
    deciding = {name: content.get(name) for name in ("added_tokens", "normalizer", "pre_tokenizer")}
    return xxhash.xxh3_128_hexdigest(json.dumps([deciding, content["model"]], sort_keys=True).encode())


def require_small_ids(content: dict[str, Any]) -> None:
    vocab = content["model"]["vocab"]
    ids = [*(vocab.values() if isinstance(vocab, dict) else ()), *(token["id"] for token in content["added_tokens"])]
    if max(ids, default=0) >= MAX_VOCAB_SIZE:
        raise ValueError(f"it has the id {max(ids):,}, and ids must be under {MAX_VOCAB_SIZE:,}")


@dataclass(frozen=True, eq=False)
class JsonModel(Model):
    packed: bytes  # The tokenizer.json is compressed, because it travels in the job's graph.
    config: dict[str, Any]  # The contents of tokenizer_config.json.
    content_hash: str

    @property
    def fingerprint(self) -> str:
        return self.content_hash

    @cached_property
    def roles(self) -> Mapping[str, str]:
        named = roles_in(self.config)
        if "eos" in named:
            return named
        usual = [token for token in _USUAL_EOS_TOKENS if token in self.tokens]
        return named | ({"eos": usual[0]} if usual else {})

    def contents(self) -> bytes:
        return zlib.decompress(self.packed)

    def files(self) -> dict[str, bytes]:
        return module_files(self.config) | {CONFIG_FILE: to_json_bytes(self.config), HF_FILE: self.contents()}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))
