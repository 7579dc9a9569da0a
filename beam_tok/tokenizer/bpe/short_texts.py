"""Encodes one short string in a single call. For so little text, a batch's steps cost more to set up than to run."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numba
import numpy as np

from beam_tok.jit.intrinsics import copy_bytes, i64, load_pointers, store_pointers
from beam_tok.jit.kernels import kernel, typed_for
from beam_tok.tables.word_index import IndexArrays, WordIndex
from beam_tok.text.normalise import combining_classes, find_suspects
from beam_tok.text.scanner import Scanner, scan
from beam_tok.text.texts import PADDING, Spans, Texts, utf8
from beam_tok.text.utf8 import BLOCK
from beam_tok.tokenizer.bpe.encoder import encode_cached, reset_cache
from beam_tok.tokenizer.bpe.engine import Engine
from beam_tok.tokenizer.bpe.word_encoder import Scratch, Tables, new_scratch
from beam_tok.tokenizer.encoder import Encoder

_LONGEST = 1 << 14  # This is in bytes.
_CACHED_WORDS, _CACHED_BYTES = 1 << 17, 1 << 22
_UNNORMALISED, _FULL = -1, -2


class _Workspace(NamedTuple):
    """Every array that the steps of encoding need. They are made once, and reused for each string."""

    classes: np.ndarray
    scanner: Scanner
    tables: Tables
    scratch: Scratch
    cache: IndexArrays
    long_ids: np.ndarray
    text: Texts
    edges: np.ndarray
    firsts: np.ndarray
    taken: np.ndarray
    ids: np.ndarray


def string_encoder(engine: Engine, general: Encoder) -> Callable[[str], list[int]]:
    """The quickest way to encode one string. `general` takes over where the quick way cannot go."""
    if len(engine.splitters) != 1 or not isinstance(engine.splitters[0], Scanner):
        return general.encode_string
    return _ShortTextEncoder(engine, general).encode_string


class _ShortTextEncoder:
    def __init__(self, engine: Engine, general: Encoder) -> None:
        self._engine, self._general = engine, general
        self._has_prefix, self._spaces = engine.prefix.when != "never", tuple(engine.prefix.unless_after)
        self._clear_workspace()
        self._kind = numba.typeof(self._workspace)
        self._encode = typed_for(_encode_short, self._pointers, self._kind, b"")

    def encode_string(self, text: str) -> list[int]:
        try:
            data = str.encode(text)
        except TypeError, UnicodeEncodeError:
            data = utf8(text)  # This raises a clearer error. It is too slow a call to make for every text.
        if self._has_prefix and data and not text.startswith(self._spaces):
            data = b" " + data
        if len(data) <= _LONGEST:
            if (number := self._encode(self._pointers, self._kind, data)) >= 0:
                return self._ids[:number].tolist()
            if number == _FULL:
                self._clear_workspace()
        return self._general.encode_string(text)

    def _clear_workspace(self) -> None:
        engine, cache, room = self._engine, reset_cache(WordIndex(), self._engine), _LONGEST + PADDING
        cache.reserve(_CACHED_WORDS, _CACHED_BYTES)
        workspace = _Workspace(
            classes=combining_classes(engine.normalize),
            scanner=cast(Scanner, engine.splitters[0]),
            tables=engine.tables,
            scratch=new_scratch(room),
            cache=cache.arrays,
            long_ids=np.empty(_CACHED_BYTES, np.int32),
            text=Texts(np.zeros(room, np.uint8), np.zeros(2, np.uint32)),
            edges=np.empty(room, np.uint32),
            firsts=np.empty(2, np.uint32),
            taken=np.empty(BLOCK, np.uint8),
            ids=np.empty(room, np.int32),
        )
        workspace.long_ids[0] = 1
        # Passing all the arrays to the kernel would cost a microsecond a call, so it gets one buffer of pointers.
        pointers = np.empty(1024, np.int64)
        _store_workspace(pointers, workspace)
        self._pointers, self._ids = pointers, workspace.ids.data
        self._workspace = workspace  # This frees the old arrays, so it comes after the old pointers are gone.


@kernel
def _store_workspace(pointers: np.ndarray, workspace: _Workspace) -> None:
    store_pointers(pointers, workspace)


@kernel
def _encode_short(pointers: np.ndarray, kind: Any, data: bytes) -> int:
    """Return the number of ids, or else a negative code that says why the general encoder must do this text."""
    workspace = load_pointers(pointers, kind)
    size, text, edges, used = len(data), workspace.text, workspace.edges, workspace.cache.used
    if used[0] + size > _CACHED_WORDS or max(used[1], i64(workspace.long_ids[0])) + 2 * size > _CACHED_BYTES:
        return _FULL
    copy_bytes(text.data, 0, data, 0, size)
    text.offsets[1] = size
    if find_suspects(text, workspace.classes, edges):
        return _UNNORMALISED
    words = scan(workspace.scanner, text, edges, workspace.firsts, workspace.taken)
    spans = Spans(text.data, edges[:words], edges[1 : words + 1])
    cache, long_ids = workspace.cache, workspace.long_ids
    return encode_cached(workspace.tables, workspace.scratch, cache, long_ids, spans, 0, words, workspace.ids, i64(0))
