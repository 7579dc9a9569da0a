"""A hash table from byte strings to one 64-bit value: word counts in training, and token ids in encoding.

A slot is four int64s, which is half a cache line. The first three are the key, and the fourth is the value, which
starts at zero. A word of up to 23 bytes is stored in the key itself, with its length in the last byte. A longer word is
stored in `long_words`, and its key is its hash, its offset there and its length. In both cases the third int64 is not
zero, so a zero there marks an empty slot.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beam_tok.errors import BeamTokError
from beam_tok.jit.intrinsics import copy_bytes, copy_masked, i64, ix, load_eight, mix, prefetch, rarely
from beam_tok.jit.kernels import inlined, kernel
from beam_tok.text.texts import PADDING, Spans

GROUP = 256  # This many words are looked up together, so that their cache misses overlap.
VALUE = 3  # This is the index of the value within a slot.
_SLOT = 4
_INLINE = 23
_UNPLACED = -1  # This stands for a long word's offset until the word has been added.
_MOST_SLOTS = 1 << 27  # With this limit, `items` can give byte offsets into the slots as uint32.
_STEP = 1 << 16  # The table makes room for this many words at a time.

# Row n has the two masks for `copy_masked` that make the key of a word of n bytes. The first keeps the word's bytes,
# and the second adds its length. The last row is for every long word, and gives a key of zeros.
_MASKS = np.zeros((_INLINE + 2, 64), np.uint8)
_MASKS[:-1, :_INLINE] = 0xFF * (np.arange(_INLINE) < np.arange(_INLINE + 1)[:, None])
_MASKS[:-1, 32 + _INLINE] = np.arange(_INLINE + 1)
# These are arbitrary odd constants. This hash decides which words are sampled, so changing them changes tokenizers.
_SALT = (0x2D358DCCAA6C78A5, 0x4B33A62ED433D4A3, 0x4D5A2DA51DE1AA47, 0x61C8864680B583EB)


class IndexArrays(NamedTuple):
    slots: np.ndarray  # This is an int64 array with four entries for each slot.
    long_words: np.ndarray  # This uint8 array holds the bytes of the long words, end to end.
    used: np.ndarray  # These two int64s are the number of slots in use, and the bytes in use in `long_words`.
    # This has a slot for each word in the group that is being looked up. It holds the word's key, and as its value the
    # first slot to try for the word.
    keys: np.ndarray


class WordIndex:
    """Owns the arrays, and grows them between kernel calls."""

    def __init__(self) -> None:
        long_words = np.empty(PADDING, np.uint8)
        self.arrays = IndexArrays(_empty_slots(256), long_words, np.zeros(2, np.int64), _empty_slots(GROUP))

    def clear(self) -> None:
        """The arrays are kept, because the table is likely to grow as large again."""
        self.arrays.slots.fill(0)
        self.arrays.used.fill(0)

    def __len__(self) -> int:
        return int(self.arrays.used[0])

    @property
    def size(self) -> int:
        """The bytes in use. Each word counts as two slots, because the table is kept at most half full."""
        return 16 * _SLOT * len(self) + self.size_of_long_words

    @property
    def size_of_long_words(self) -> int:
        return int(self.arrays.used[1])

    def steps(self, words: Spans) -> Iterator[tuple[int, int]]:
        """Yield ranges of `words`. Before each range, grow the table so that all the words in it can be added."""
        for first in range(0, len(words.starts), _STEP):
            last = min(first + _STEP, len(words.starts))
            # Long words are in order and never overlap, so the distance they span bounds their size.
            self.reserve(last - first, int(words.ends[last - 1]) - int(words.starts[first]))
            yield first, last

    def reserve(self, words: int, size: int) -> None:
        slots, long_words, used, *_ = self.arrays
        needed = 2 * (len(self) + words)
        if needed * _SLOT > len(slots):
            if needed > _MOST_SLOTS:
                raise BeamTokError("a record has too many distinct words to count at once: split it")
            self.arrays = self.arrays._replace(slots=_empty_slots(1 << (needed - 1).bit_length()))
            _rehash(slots, self.arrays.slots)
        if used[1] + size + PADDING > len(long_words):
            # The spare room is free, because pages that are never touched use no memory.
            larger = np.empty(4 * (used[1] + size) + PADDING, np.uint8)
            larger[: used[1]] = long_words[: used[1]]
            self.arrays = self.arrays._replace(long_words=larger)

    def items(self) -> Iterator[tuple[Spans, np.ndarray, np.ndarray]]:
        """The words with their values and hashes: first the short ones, then the long."""
        slots, long_words, *_ = self.arrays
        for long, data in enumerate((slots.view(np.uint8), long_words)):
            starts, ends = np.empty((2, len(self)), np.uint32)
            values, hashes = np.empty((2, len(self)), np.int64)
            number = _list_items(slots, long, starts, ends, values, hashes)
            yield Spans(data, starts[:number], ends[:number]), values[:number], hashes[:number]


def hashes_of(words: Spans) -> np.ndarray:
    hashes = np.empty(len(words.starts), np.int64)
    _hash_each(words, _empty_slots(1), hashes)
    return hashes


def _empty_slots(number: int) -> np.ndarray:
    memory = np.zeros((number + 1) * _SLOT, np.int64)
    aligned = -memory.ctypes.data % (8 * _SLOT) // 8
    return memory[aligned : aligned + number * _SLOT]


@inlined
def aim_at(index: IndexArrays, words: Spans, first: int, last: int) -> None:
    """Hash the words `first:last`, at most a GROUP, and start fetching their slots."""
    slots, _, _, keys = index
    # These are two loops because the CPU is slow to read part of a key that it has only just written.
    for member in range(last - first):
        _copy_key(keys, _SLOT * member, words, first + member)
    for member in range(last - first):
        slot = _hash_key(keys, _SLOT * member, words, first + member) & len(slots) - _SLOT
        keys[ix(_SLOT * member + VALUE)] = slot
        prefetch(slots, slot)


@inlined
def slot_of(index: IndexArrays, words: Spans, first: int, member: int) -> int:
    """Return the slot of a word in the group last passed to `aim_at`. The word is added if it is new."""
    slot = index.keys[ix(_SLOT * member + VALUE)]
    if rarely(not _has_key(index.slots, slot, index.keys, _SLOT * member)):
        return _search(index, slot, _SLOT * member, words.data, i64(words.starts[ix(first + member)]))
    return slot


@inlined
def _search(index: IndexArrays, slot: int, key: int, data: np.ndarray, start: int) -> int:
    slots, long_words, used, keys = index
    head, tail = keys[ix(key)], keys[ix(key + 2)]
    is_long = tail >> 56 == 0
    while not _has_key(slots, slot, keys, key):
        if slots[ix(slot + 2)] == 0:
            copy_bytes(slots, slot, keys, key, 8 * VALUE)
            used[0] += 1
            if is_long:
                slots[slot + 1] = used[1]
                copy_bytes(long_words, used[1], data, start, tail)
                used[1] += tail
            break
        is_alike = is_long & (slots[ix(slot)] == head) & (slots[ix(slot + 2)] == tail)
        if is_alike and _same(long_words, slots[ix(slot + 1)], data, start, tail):
            break
        slot = (slot + _SLOT) & (len(slots) - _SLOT)
    return slot


@inlined
def _has_key(slots: np.ndarray, slot: int, keys: np.ndarray, key: int) -> bool:
    # One vector load would be slower, because it would have to wait for any recent store to the slot's value.
    differing = slots[ix(slot)] ^ keys[ix(key)] | slots[ix(slot + 1)] ^ keys[ix(key + 1)]
    return differing | slots[ix(slot + 2)] ^ keys[ix(key + 2)] == 0


@inlined
def _copy_key(keys: np.ndarray, key: int, words: Spans, word: int) -> None:
    """Write a short word's key at `keys[key]`. A long word gets zeros, which `_hash_key` then replaces."""
    start = i64(words.starts[ix(word)])
    copy_masked(keys, key, words.data, start, _MASKS, 64 * min(i64(words.ends[ix(word)]) - start, _INLINE + 1))


@inlined
def _hash_key(keys: np.ndarray, key: int, words: Spans, word: int) -> int:
    if rarely(keys[ix(key + 2)] == 0):
        data, start, end = words.data, i64(words.starts[ix(word)]), i64(words.ends[ix(word)])
        if end > start:
            hashed = end - start
            for at in range(start, end - 16, 16):
                hashed = _hash_three(load_eight(data, at), load_eight(data, at + 8) ^ hashed, 0)
            hashed = _hash_three(load_eight(data, end - 16), load_eight(data, end - 8), hashed)
            keys[ix(key)], keys[ix(key + 1)], keys[ix(key + 2)] = hashed, _UNPLACED, end - start
            return hashed
    return _hash_three(keys[ix(key)], keys[ix(key + 1)], keys[ix(key + 2)])


@inlined
def _hash_three(head: int, middle: int, tail: int) -> int:
    return mix(head ^ _SALT[0], middle ^ tail * _SALT[3] ^ _SALT[1])


@inlined
def _hash_slot(slots: np.ndarray, slot: int) -> int:
    return _hash_three(slots[slot], slots[slot + 1], slots[slot + 2]) if slots[slot + 2] >> 56 else slots[slot]


@inlined
def _well_mixed(hashed: int) -> int:
    """Mix a hash once more.

    One multiplication is enough to choose a slot, but sampling needs every bit to be random.
    """
    return mix(hashed ^ _SALT[2], _SALT[3])


@inlined
def _same(left: np.ndarray, left_start: int, right: np.ndarray, right_start: int, size: int) -> bool:
    differing = load_eight(left, left_start + size - 8) ^ load_eight(right, right_start + size - 8)
    at = 0
    while differing == 0 and at < size - 8:
        differing = load_eight(left, left_start + at) ^ load_eight(right, right_start + at)
        at += 8
    return differing == 0


@kernel
def _hash_each(words: Spans, key: np.ndarray, hashes: np.ndarray) -> None:
    for word in range(len(hashes)):
        _copy_key(key, 0, words, word)
        hashes[word] = _well_mixed(_hash_key(key, 0, words, word))


@kernel
def _rehash(old: np.ndarray, new: np.ndarray) -> None:
    mask = len(new) - _SLOT
    for source in range(0, len(old), _SLOT):
        if old[source + 2]:
            slot = _hash_slot(old, source) & mask
            while new[slot + 2]:
                slot = (slot + _SLOT) & mask
            copy_bytes(new, slot, old, source, 8 * _SLOT)


@kernel
def _list_items(
    slots: np.ndarray, long: int, starts: np.ndarray, ends: np.ndarray, values: np.ndarray, hashes: np.ndarray
) -> int:
    number = 0
    for slot in range(0, len(slots), _SLOT):
        tail = slots[slot + 2]
        if tail and (tail >> 56 == 0) == long:
            starts[number] = start = slots[slot + 1] if long else 8 * slot
            ends[number] = start + (tail if long else tail >> 56)
            values[number], hashes[number] = slots[slot + VALUE], _well_mixed(_hash_slot(slots, slot))
            number += 1
    return number
