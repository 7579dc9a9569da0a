"""The interface with which every kind of model encodes batches of text."""

from abc import ABC, abstractmethod
from collections import Counter
from typing import NamedTuple

import numpy as np

from beam_tok.jit.intrinsics import copy_bytes, i64, ix
from beam_tok.jit.kernels import kernel
from beam_tok.text.texts import Texts

_LONGEST_SHOWN = 32
_SEARCHED = 1 << 15  # This is in bytes.


class Encoded(NamedTuple):
    """Text `i` has the ids `ids[offsets[i]:offsets[i + 1]]`."""

    ids: np.ndarray  # These are int32.
    offsets: np.ndarray  # These are uint32.
    texts: Texts  # These are the texts after normalising.

    def wrapped(self, bos: int | None, eos: int | None) -> Encoded:
        """With `bos` before each text's ids and `eos` after them, where those are given."""
        added = (bos is not None) + (eos is not None)
        if not added:
            return self
        offsets = self.offsets + added * np.arange(len(self.offsets), dtype=np.uint32)
        ids = np.empty(offsets[-1], np.int32)
        _spread(self.ids, self.offsets, ids, offsets + np.uint32(bos is not None))
        if bos is not None:
            ids[offsets[:-1]] = bos
        if eos is not None:
            ids[offsets[1:] - 1] = eos
        return Encoded(ids, offsets, self.texts)


class Located(NamedTuple):
    """Where each token starts and ends, counted in code points of all the texts laid end to end."""

    encoded: Encoded
    starts: np.ndarray
    ends: np.ndarray


class Encoder(ABC):
    """An encoder may hold a cache, so each thread needs its own."""

    unk_id = -1
    first_byte_id = 0  # The first of 256 byte tokens in a row, or 0 if the model has none.

    @abstractmethod
    def encode(self, texts: Texts, starts_record: np.ndarray | None = None) -> Encoded:
        """If the texts are the stretches between added tokens, `starts_record` says which ones begin a record."""

    @abstractmethod
    def locate(self, texts: Texts, starts_record: np.ndarray | None = None) -> Located: ...

    def encode_string(self, text: str) -> list[int]:
        return self.encode(Texts.from_string(text)).ids.tolist()

    def count_unknown(self, encoded: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """For each text, the number of its <UNK>s and the number of its characters that are spelled in bytes."""
        counts = np.zeros((2, encoded.texts.number), np.int32)
        _count_unknown(encoded.ids, encoded.offsets, self.unk_id, self.first_byte_id, counts)
        return counts[0], counts[1]

    def is_unknown(self, ids: np.ndarray) -> np.ndarray:
        """Which ids are <UNK>, or are the first byte of a character that is spelled in bytes."""
        byte = ids - self.first_byte_id
        return (ids == self.unk_id) | ((byte >> 8 == 0) & (byte & 0xC0 != 0x80) & (self.first_byte_id > 0))

    def unknown_pieces(self, texts: Texts) -> dict[str, int]:
        """How often each stretch of text that the vocabulary lacks occurs.

        That takes a second encoding, so only the start of a large batch is searched.
        """
        encoded, starts, ends = self.locate(texts.head(_SEARCHED))
        joined, unknown = encoded.texts.joined(), self.is_unknown(encoded.ids)
        spans = zip(starts[unknown].tolist(), ends[unknown].tolist(), strict=True)
        return Counter(joined[start : min(end, start + _LONGEST_SHOWN)] for start, end in spans)


@kernel
def _count_unknown(ids: np.ndarray, offsets: np.ndarray, unk_id: int, first_byte_id: int, counts: np.ndarray) -> None:
    for text in range(len(offsets) - 1):
        unknown = spelled = np.int32(0)
        for at in range(i64(offsets[text]), i64(offsets[text + 1])):
            unknown += ids[ix(at)] == unk_id
            byte = ids[ix(at)] - first_byte_id
            spelled += (byte >> 8 == 0) & (byte & 0xC0 != 0x80)
        counts[0, text], counts[1, text] = unknown, spelled if first_byte_id else 0


@kernel
def _spread(ids: np.ndarray, offsets: np.ndarray, target: np.ndarray, starts: np.ndarray) -> None:
    for text in range(len(offsets) - 1):
        copy_bytes(target, starts[text], ids, offsets[text], 4 * (i64(offsets[text + 1]) - i64(offsets[text])))
