"""Encodes one short string in a single call. A batch's steps would each cost more to set up than to run."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numba
import numpy as np

from beam_tok.jit.intrinsics import copy_bytes, i64, park, unpark
from beam_tok.jit.kernels import kernel, typed_for
from beam_tok.tables.word_index import IndexArrays, WordIndex
from beam_tok.text.normalise import combining_classes, find_suspects
from beam_tok.text.scanner import Scanner, scan, scanner_for
from beam_tok.text.texts import PADDING, Spans, Texts, utf8
from beam_tok.text.utf8 import BLOCK
from beam_tok.tokenizer.bpe.encoder import encode_cached, tables_for
from beam_tok.tokenizer.bpe.word_encoder import Scratch, Tables, new_scratch
from beam_tok.tokenizer.encoder import Encoder

if TYPE_CHECKING:
    from beam_tok.tokenizer.bpe.model import BpeModel

_LONGEST = 1 << 14  # bytes
_CACHED_WORDS, _CACHED_BYTES = 1 << 17, 1 << 22
_UNNORMALISED, _FULL = -1, -2


class _Bench(NamedTuple):
    """Every array that the steps need, made once."""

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
    id_ends: np.ndarray
    ids: np.ndarray


class ShortTextEncoder:
    def __init__(self, model: "BpeModel", general: Encoder) -> None:
        self._model, self._general = model, general
        self._clear_bench()
        self._kind = numba.typeof(self._bench)
        self._encode = typed_for(_encode_short, self._parked, self._kind, b"")

    def encode_string(self, text: str) -> list[int]:
        if len(data := utf8(text)) <= _LONGEST:
            if (number := self._encode(self._parked, self._kind, data)) >= 0:
                return self._ids[:number].tolist()
            if number == _FULL:
                self._clear_bench()
        return self._general.encode_string(text)

    def _clear_bench(self) -> None:
        model, cache, room = self._model, WordIndex(), _LONGEST + PADDING
        cache.reserve(_CACHED_WORDS, _CACHED_BYTES)
        bench = _Bench(
            classes=combining_classes(model.normalize),
            scanner=scanner_for("word", model.pattern),
            tables=tables_for(model),
            scratch=new_scratch(room),
            cache=cache.arrays,
            long_ids=np.empty(_CACHED_BYTES, np.int32),
            text=Texts(np.zeros(room, np.uint8), np.zeros(2, np.uint32)),
            edges=np.empty(room, np.uint32),
            firsts=np.empty(2, np.uint32),
            taken=np.empty(BLOCK, np.uint8),
            id_ends=np.zeros(room, np.uint32),
            ids=np.empty(room, np.int32),
        )
        bench.long_ids[0] = 1
        parked = np.empty(1024, np.int64)  # an array takes seven; passing them all would cost a microsecond
        _park_bench(parked, bench)
        self._parked, self._ids, self._bench = parked, bench.ids.data, bench  # the old arrays go last


@kernel
def _park_bench(parked: np.ndarray, bench: _Bench) -> None:
    park(parked, bench)


@kernel
def _encode_short(parked: np.ndarray, kind: Any, data: bytes) -> int:
    """The number of ids, or else why the text must go the general way."""
    bench = unpark(parked, kind)
    size, text, edges, used = len(data), bench.text, bench.edges, bench.cache.used
    if used[0] + size > _CACHED_WORDS or max(used[1], i64(bench.long_ids[0])) + 2 * size > _CACHED_BYTES:
        return _FULL
    copy_bytes(text.data, 0, data, 0, size)
    text.offsets[1] = size
    if find_suspects(text, bench.classes, edges):
        return _UNNORMALISED
    words = scan(bench.scanner, text, edges, bench.firsts, bench.taken)
    spans = Spans(text.data, edges[:words], edges[1 : words + 1])
    encode_cached(bench.tables, bench.scratch, bench.cache, bench.long_ids, spans, 0, words, bench.ids, bench.id_ends)
    return i64(bench.id_ends[words])
