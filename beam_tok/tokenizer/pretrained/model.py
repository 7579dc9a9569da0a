"""A BPE tokenizer.json, run on our own engine."""

import json
import threading
import zlib
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xxhash

from beam_tok.jit.kernels import source_digest
from beam_tok.text.added_tokens import AddedToken
from beam_tok.text.scanner import Scanner
from beam_tok.text.texts import Spans, Texts
from beam_tok.tokenizer.added_token_encoder import with_added_tokens
from beam_tok.tokenizer.bpe.encoder import BpeEncoder
from beam_tok.tokenizer.bpe.engine import Engine, Prefix
from beam_tok.tokenizer.bpe.short_texts import string_encoder
from beam_tok.tokenizer.bpe.word_encoder import Tables
from beam_tok.tokenizer.decoder import table_decoder
from beam_tok.tokenizer.encoder import Encoder
from beam_tok.tokenizer.json_model import JsonModel, fingerprint_of
from beam_tok.tokenizer.model import Decoder
from beam_tok.tokenizer.pretrained import disk_cache
from beam_tok.tokenizer.pretrained.compiling import Compiled, compile_tokenizer

_ENTRIES_IN_MEMORY = 4


class _Entry(NamedTuple):
    compiled: Compiled
    fingerprint: str
    packed: np.ndarray


_entries: OrderedDict[str, _Entry] = OrderedDict()
_lock = threading.RLock()


@dataclass(frozen=True, eq=False)
class PretrainedModel(JsonModel):
    file_hash: str

    @staticmethod
    def if_compiled(data: bytes, config: dict[str, Any]) -> PretrainedModel | None:
        """The model for this tokenizer.json, if this machine has compiled it before."""
        entry = _find(file_hash := xxhash.xxh3_128_hexdigest(data))
        return entry and PretrainedModel(entry.packed.tobytes(), config, entry.fingerprint, file_hash)

    @staticmethod
    def of(data: bytes, content: dict[str, Any], config: dict[str, Any]) -> PretrainedModel:
        """`content` is `data`, parsed. Raises `Unsupported` for a tokenizer that our engine cannot run exactly."""
        entry = _compile(file_hash := xxhash.xxh3_128_hexdigest(data), content, zlib.compress(data, 1))
        return PretrainedModel(entry.packed.tobytes(), config, entry.fingerprint, file_hash)

    @cached_property
    def compiled(self) -> Compiled:
        with _lock:  # A worker that has been sent this model compiles it once, for all its threads.
            return (
                _find(self.file_hash) or _compile(self.file_hash, json.loads(self.contents()), self.packed)
            ).compiled

    @cached_property
    def tokens(self) -> list[str]:
        return self.compiled.tokens.to_strings()

    @property
    def size(self) -> int:
        return self.compiled.tokens.number

    @property
    def added_tokens(self) -> tuple[AddedToken, ...]:
        return self.compiled.added_tokens

    @property
    def normal_form(self) -> str:
        return self.compiled.engine.normalize

    def new_encoder(self, *, parse_specials: bool) -> Encoder:
        engine = self.compiled.engine
        return with_added_tokens(BpeEncoder(engine), self.added_tokens, engine.normalize, parse_specials=parse_specials)

    def string_encoder(self, encoder: Encoder) -> Callable[[str], list[int]]:
        return string_encoder(self.compiled.engine, encoder)

    def new_decoder(self, *, keep_special: bool) -> Decoder:
        data, starts, ends = self.compiled.spellings.spans
        if not keep_special:
            hidden = [
                token.id for token in self.added_tokens if token.special and token.id != self.compiled.engine.unk_id
            ]
            ends = ends.copy()
            ends[hidden] = starts[hidden]
        return table_decoder(Spans(data, starts, ends).gather(), strip_first_space=self.compiled.strips_first_space)

    def merged_ids(self) -> list[list[int]]:
        tables = self.compiled.engine.tables
        merged = np.flatnonzero(tables.lefts)
        return np.column_stack((tables.ids[tables.lefts[merged]], tables.ids[tables.rights[merged]])).tolist()


def _find(file_hash: str) -> _Entry | None:
    with _lock:
        classes = [_Entry, Compiled, Engine, Prefix, Scanner, Tables, Texts, AddedToken]
        entry = _entries.get(file_hash) or disk_cache.read(_disk_key(file_hash), classes)
        return entry and _remember(file_hash, entry)


def _compile(file_hash: str, content: dict[str, Any], packed: bytes) -> _Entry:
    entry = _Entry(compile_tokenizer(content), fingerprint_of(content), np.frombuffer(packed, np.uint8))
    disk_cache.write(_disk_key(file_hash), entry)
    return _remember(file_hash, entry)


def _remember(file_hash: str, entry: _Entry) -> _Entry:
    with _lock:
        _entries[file_hash] = entry
        if len(_entries) > _ENTRIES_IN_MEMORY:
            _entries.popitem(last=False)
    return entry


def _disk_key(file_hash: str) -> str:
    """A change to any of the code that compiles a tokenizer gives new keys."""
    return xxhash.xxh3_128_hexdigest(f"{file_hash} {source_digest(__name__)}".encode())
