"""Encodes batches of text: it normalises them, splits them into words, and looks each word up in a cache of its ids."""

import numpy as np

from beam_tok.jit.intrinsics import copy_bytes, highest_bit, i64, ix, rarely
from beam_tok.jit.kernels import inlined, kernel
from beam_tok.tables.word_index import GROUP, VALUE, IndexArrays, WordIndex, aim_at, slot_of
from beam_tok.text.normalise import normalise
from beam_tok.text.texts import PADDING, Spans, Texts, offsets_of
from beam_tok.text.utf8 import char_length, code_point, count_chars
from beam_tok.text.words import split_in_turn
from beam_tok.tokenizer.bpe.engine import Engine, Prefix
from beam_tok.tokenizer.bpe.word_encoder import NO_IDS, Scratch, Tables, encode_word, new_scratch
from beam_tok.tokenizer.encoder import Encoded, Encoder, Located

_CACHE_SIZE = 120 << 20  # At this size the cache starts afresh, so that memory does not grow with the corpus.

# A positive value in the cache packs up to three ids of 21 bits, each plus one. A negative value is minus a place in
# `long_ids`, where a count is followed by that many ids. `long_ids[0]` says how much of that array is in use.
_BITS = 21
_FIELD = (1 << _BITS) - 1
_ONES = 1 | 1 << _BITS | 1 << 2 * _BITS
_NUMBER_PACKED = 1 + np.arange(64) // _BITS  # This is indexed by the value's highest bit.


class BpeEncoder(Encoder):
    def __init__(self, engine: Engine) -> None:
        self._engine, self.unk_id, self.first_byte_id = engine, engine.unk_id, engine.tables.first_byte_id
        self._scratch = new_scratch(0)
        self._cache = reset_cache(WordIndex(), engine)
        self._long_ids = np.ones(1, np.int32)

    def encode(self, texts: Texts, starts_record: np.ndarray | None = None) -> Encoded:
        texts = normalise(texts, self._engine.normalize)
        return Encoded(*self._encode(with_prefixes(self._engine.prefix, texts, starts_record)), texts)

    def locate(self, texts: Texts, starts_record: np.ndarray | None = None) -> Located:
        """A token that holds only some of a character's bytes gets the whole character's span."""
        texts = normalise(texts, self._engine.normalize)
        prefixed = with_prefixes(self._engine.prefix, texts, starts_record)
        ids, offsets = self._encode(prefixed)
        lengths = self._engine.lengths[ids]
        ends = np.cumsum(lengths, dtype=np.int64)
        starts = ends - np.maximum(lengths, 1)
        if self._engine.is_byte_level:
            data = prefixed.data[: prefixed.size]
            char_of_byte = (np.cumsum(data & 0xC0 != 0x80) - 1)[self._engine.tables.symbol_table[data] != 0]
            starts, ends = char_of_byte[starts], char_of_byte[ends - 1] + 1
        if prefixed is not texts:
            prefixes = offsets_of(count_chars(prefixed))[:-1][np.diff(prefixed.offsets) > np.diff(texts.offsets)]
            starts, ends = (places - np.searchsorted(prefixes, places) for places in (starts, ends))
        return Located(Encoded(ids, offsets, texts), starts, ends)

    def unknown_pieces(self, texts: Texts) -> dict[str, int]:
        # The alphabet alone decides what is unknown, so the texts need not be encoded again.
        codes = np.empty(texts.size, np.int32)
        found = _list_unknown(texts, self._engine.tables.symbol_table, codes)
        codes, counts = np.unique(codes[:found], return_counts=True)
        return dict(zip(map(chr, codes.tolist()), counts.tolist(), strict=True))

    def _encode(self, texts: Texts) -> tuple[np.ndarray, np.ndarray]:
        words, firsts = split_in_turn(self._engine.splitters, texts)
        if len(self._scratch.symbols) <= texts.size:
            self._scratch = new_scratch(texts.size)
        ids = np.empty(texts.size + 3, np.int32)  # No word has more ids than bytes.
        spans, tables, written = words.spans, self._engine.tables, 0
        for first, last in self._cache.steps(spans):
            self._reserve_ids(2 * int(words.offsets[last] - words.offsets[first]))
            cache = self._cache.arrays
            written = encode_cached(tables, self._scratch, cache, self._long_ids, spans, first, last, ids, written)
            if self._cache.size + 4 * int(self._long_ids[0]) > _CACHE_SIZE:
                reset_cache(self._cache, self._engine)  # `steps` goes on making room in this same object.
                self._long_ids[0] = 1
        words.offsets[-1] = written  # The other offsets now count ids too.
        return ids[:written], words.offsets[firsts]

    def _reserve_ids(self, more: int) -> None:
        used = int(self._long_ids[0])
        if used + more > len(self._long_ids):
            larger = np.empty(4 * (used + more), np.int32)
            larger[:used] = self._long_ids[:used]
            self._long_ids = larger


def with_prefixes(prefix: Prefix, texts: Texts, starts_record: np.ndarray | None = None) -> Texts:
    when, unless_after = prefix
    if when == "never":
        return texts
    starts, lengths = texts.offsets[:-1], np.diff(texts.offsets)
    gets_one = lengths > 0 if when == "always" or starts_record is None else (lengths > 0) & starts_record
    for char in unless_after:
        gets_one &= np.logical_or.reduce([texts.data[starts + at] != byte for at, byte in enumerate(char.encode())])
    offsets = offsets_of(lengths + gets_one)
    prefixed = Texts(np.empty(int(offsets[-1]) + PADDING, np.uint8), offsets)
    _copy_behind_spaces(texts, prefixed)
    return prefixed


def reset_cache(cache: WordIndex, engine: Engine) -> WordIndex:
    """Empty the cache of all but the engine's whole words, which must be there so that they are never merged."""
    cache.clear()
    for first, last in cache.steps(engine.whole_words.spans):
        _store_ids(cache.arrays, engine.whole_words.spans, first, last, engine.whole_word_ids)
    return cache


def encode_distinct(tables: Tables, words: Texts) -> tuple[np.ndarray, np.ndarray]:
    """The pieces of words that are all different, and where each word's start. An unknown character is piece 0."""
    pieces, offsets = np.empty(words.size, np.int32), np.zeros(len(words.offsets), np.uint32)
    tables = tables._replace(first_byte_id=0, id_offsets=NO_IDS[0], ids=NO_IDS[1])
    _encode_each(tables, new_scratch(words.size), words, pieces, offsets)
    return pieces[: offsets[-1]], offsets


@kernel
def _copy_behind_spaces(texts: Texts, prefixed: Texts) -> None:
    for text in range(len(texts.offsets) - 1):
        size = i64(texts.offsets[text + 1]) - i64(texts.offsets[text])
        prefixed.data[prefixed.offsets[text]] = 0x20
        copy_bytes(prefixed.data, prefixed.offsets[text + 1] - size, texts.data, texts.offsets[text], size)


@kernel
def _store_ids(cache: IndexArrays, words: Spans, first: int, last: int, ids: np.ndarray) -> None:
    for word in range(first, last):
        aim_at(cache, words, word, word + 1)
        cache.slots[slot_of(cache, words, word, 0) + VALUE] = ids[word] + 1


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
    written: int,
) -> int:
    """Write the ids of the words `first:last` from `ids[written]` on, and return where they end.

    Each word's start is overwritten with the start of its ids, which saves filling another array as long.
    """
    for group in range(first, last, GROUP):
        size = min(GROUP, last - group)
        aim_at(cache, words, group, group + size)
        for member in range(size):
            word, slot = ix(group + member), ix(slot_of(cache, words, group, member) + VALUE)
            value, before = cache.slots[slot], written
            if rarely(value <= 0):
                if value == 0:
                    start, end = i64(words.starts[word]), i64(words.ends[word])
                    written = encode_word(tables, scratch, words.data, start, end, ids, before)
                    cache.slots[slot] = _remember(ids, before, written, long_ids)
                else:
                    copy_bytes(ids, written, long_ids, 1 - value, 4 * long_ids[ix(-value)])
                    written += long_ids[ix(-value)]
            else:
                # Writing all three is cheaper than branching on how many there are.
                ids[ix(written)] = value - _ONES & _FIELD
                ids[ix(written + 1)] = value - _ONES >> _BITS & _FIELD
                ids[ix(written + 2)] = value - _ONES >> 2 * _BITS
                written += _NUMBER_PACKED[ix(highest_bit(value))]
            words.starts[word] = before
    return written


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
def _list_unknown(texts: Texts, symbol_table: np.ndarray, codes: np.ndarray) -> int:
    found = at = 0
    while at < texts.offsets[-1]:
        code = code_point(texts.data, at)
        if symbol_table[ix(code)] == 0:
            codes[found] = code
            found += 1
        at += char_length(texts.data, at)
    return found
