"""Encodes batches of text: normalise, split into words, and look each word up in a cache of its ids."""

import threading
from collections import OrderedDict
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from beam_tok.jit.intrinsics import i64, ix
from beam_tok.jit.kernels import inlined, kernel
from beam_tok.tables.word_index import GROUP, VALUE, IndexArrays, WordIndex, aim_at, slot_of
from beam_tok.text.normalise import normalise
from beam_tok.text.texts import Spans, Texts
from beam_tok.text.utf8 import char_length, code_point
from beam_tok.text.words import WordSplitter
from beam_tok.tokenizer.bpe.word_encoder import Scratch, Tables, build_tables, encode_word, new_scratch
from beam_tok.tokenizer.encoder import Encoded, Encoder, Located
from beam_tok.tokenizer.model import UNK

if TYPE_CHECKING:
    from beam_tok.tokenizer.bpe.model import BpeModel

_CACHE_SIZE = 120 << 20  # then the cache starts afresh, so memory does not grow with the corpus
_MODELS_KEPT = 4

# A cached value is up to three ids of 21 bits, each plus one; or, negated, a place in `long_ids`.
_BITS = 21
_FIELD = (1 << _BITS) - 1

_shared_tables: OrderedDict[str, Tables] = OrderedDict()
_shared_lock = threading.Lock()


def tables_for(model: "BpeModel") -> Tables:
    """A model's tables, built once in a process however many workers ask."""
    with _shared_lock:
        if model.fingerprint not in _shared_tables:
            _shared_tables[model.fingerprint] = build_tables(model)
            if len(_shared_tables) > _MODELS_KEPT:
                _shared_tables.popitem(last=False)
        return _shared_tables[model.fingerprint]


class BpeEncoder(Encoder):
    def __init__(self, model: "BpeModel") -> None:
        self.model = model
        self.unk_id = UNK if model.has_unknowns else -1
        self._tables = tables_for(model)
        self.first_byte_id = self._tables.first_byte_id
        self._splitter = WordSplitter(model.pattern, model.analysers)
        self._scratch = new_scratch(0)
        self._cache = WordIndex()
        self._long_ids = np.ones(1, np.int32)  # [0] is how much is in use; an entry is a count, then ids

    def encode(self, texts: Texts) -> Encoded:
        texts = normalise(texts, self.model.normalize)
        words, firsts = self._splitter.split(texts)
        if len(self._scratch.symbols) <= texts.size:
            self._scratch = new_scratch(texts.size)
        ids = np.empty(texts.size + 3, np.int32)  # no word has more ids than bytes
        id_ends = np.empty(words.number + 1, np.uint32)
        id_ends[0] = 0
        spans = words.spans
        for first, last in self._cache.steps(spans):
            self._reserve_ids(2 * int(words.offsets[last] - words.offsets[first]))
            cache = self._cache.arrays
            encode_cached(self._tables, self._scratch, cache, self._long_ids, spans, first, last, ids, id_ends)
            if self._cache.size + 4 * int(self._long_ids[0]) > _CACHE_SIZE:
                self._cache.clear()
                self._long_ids[0] = 1
        return Encoded(ids[: id_ends[-1]], id_ends[firsts], texts)

    def locate(self, texts: Texts) -> Located:
        """A character's bytes share its span."""
        encoded = self.encode(texts)
        lengths = self._lengths[encoded.ids]
        ends = np.cumsum(lengths)
        return Located(encoded, ends - np.maximum(lengths, 1), ends)

    @cached_property
    def _lengths(self) -> np.ndarray:
        lengths = np.fromiter(map(len, self.model.tokens), np.int64)
        lengths[: len(self.model.reserved)] = self.is_unknown(np.arange(len(self.model.reserved)))
        return lengths

    def unknown_pieces(self, texts: Texts) -> dict[str, int]:
        # The alphabet alone decides, so the texts need no second encoding.
        codes = np.empty(texts.size, np.int32)
        codes, counts = np.unique(codes[: _list_unknown(texts, self._tables.char_ids, codes)], return_counts=True)
        return dict(zip(map(chr, codes.tolist()), counts.tolist(), strict=True))

    def _reserve_ids(self, more: int) -> None:
        used = int(self._long_ids[0])
        if used + more > len(self._long_ids):
            larger = np.empty(4 * (used + more), np.int32)
            larger[:used] = self._long_ids[:used]
            self._long_ids = larger


def encode_distinct(model: "BpeModel", words: Texts) -> tuple[np.ndarray, np.ndarray]:
    """The ids and offsets of words that no cache would help with. An unknown character is always <UNK>."""
    ids = np.empty(words.size, np.int32)
    offsets = np.zeros(len(words.offsets), np.uint32)
    _encode_each(tables_for(model)._replace(first_byte_id=0), new_scratch(words.size), words, ids, offsets)
    return ids[: offsets[-1]], offsets


@kernel
def _encode_each(tables: Tables, scratch: Scratch, words: Texts, ids: np.ndarray, offsets: np.ndarray) -> None:
    for word in range(len(offsets) - 1):
        start, end = i64(words.offsets[word]), i64(words.offsets[word + 1])
        offsets[word + 1] = encode_word(tables, scratch, words.data, start, end, ids, i64(offsets[word]))


@kernel
def encode_cached(
    tables: Tables,
    scratch: Scratch,
    cache: IndexArrays,
    long_ids: np.ndarray,
    words: Spans,
    first: int,
    last: int,
    ids: np.ndarray,
    id_ends: np.ndarray,
) -> None:
    written = i64(id_ends[first])
    for group in range(first, last, GROUP):
        size = min(GROUP, last - group)
        aim_at(cache, words, group, group + size)
        for member in range(size):
            word, slot = ix(group + member), ix(slot_of(cache, words, group, member) + VALUE)
            value = cache.slots[slot]
            if value > 0:
                # Writing all three is cheaper than branching on how many there are.
                ids[ix(written)] = (value & _FIELD) - 1
                ids[ix(written + 1)] = (value >> _BITS & _FIELD) - 1
                ids[ix(written + 2)] = (value >> 2 * _BITS) - 1
                written += 1 + (value >> _BITS != 0) + (value >> 2 * _BITS != 0)
            elif value < 0:
                for entry in range(1 - value, 1 - value + long_ids[-value]):
                    ids[ix(written)] = long_ids[ix(entry)]
                    written += 1
            else:
                start, end, before = i64(words.starts[word]), i64(words.ends[word]), written
                written = encode_word(tables, scratch, words.data, start, end, ids, before)
                cache.slots[slot] = _remember(ids, before, written, long_ids)
            id_ends[ix(group + member + 1)] = written


@inlined
def _remember(ids: np.ndarray, first: int, last: int, long_ids: np.ndarray) -> int:
    value = 0
    if last - first <= 3:
        for index in range(last - first):
            value |= (ids[first + index] + 1) << _BITS * index
        return value
    place = i64(long_ids[0])
    long_ids[place] = last - first
    for index in range(last - first):
        long_ids[ix(place + 1 + index)] = ids[ix(first + index)]
    long_ids[0] += 1 + last - first
    return -place


@kernel
def _list_unknown(texts: Texts, char_ids: np.ndarray, codes: np.ndarray) -> int:
    found = at = 0
    while at < texts.offsets[-1]:
        code = code_point(texts.data, at)
        if char_ids[ix(code)] == UNK:
            codes[found] = code
            found += 1
        at += char_length(texts.data, at)
    return found
