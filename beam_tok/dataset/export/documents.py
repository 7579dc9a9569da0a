"""Documents as flat arrays, the hashes that order them, and the pieces in which they wait between steps."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tok import storage
from beam_tok.jit.intrinsics import i64, ix, mix
from beam_tok.jit.kernels import kernel
from beam_tok.options import ExportOptions
from beam_tok.text.texts import Spans, Texts, offsets_of

_MULTIPLIER = 0x2545F4914F6CDD1D


class Documents(NamedTuple):
    keys: np.ndarray  # These uint64s give the shuffled order.
    lengths: np.ndarray  # The lengths are int32.
    ids: np.ndarray  # These are all the documents' ids end to end, as uint16 if they fit and else as int32.

    @staticmethod
    def joined(parts: Iterable[Documents]) -> Documents:
        return Documents(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> Documents:
        edges = offsets_of(self.lengths.astype(np.int64) * self.ids.itemsize)
        gathered = Spans(self.ids.view(np.uint8), edges[rows], edges[rows + 1]).gather()
        return Documents(self.keys[rows], self.lengths[rows], gathered.data[: gathered.size].view(self.ids.dtype))

    def cut(self, edges: np.ndarray) -> list[Documents]:
        """Cut before each of these documents, without copying."""
        ids = np.split(self.ids, offsets_of(self.lengths)[edges])
        return list(map(Documents, np.split(self.keys, edges), np.split(self.lengths, edges), ids, strict=True))


class Piece(NamedTuple):
    """Some documents of one bucket. `store` holds their keys, lengths and ids, or is the path of a file that does."""

    order: tuple[int, int]  # This says where they were in the dataset, and settles ties between equal keys.
    store: bytes | str
    start: int
    documents: int
    tokens: int
    id_type: str
    empty: int  # This many of the documents have no ids. They are left out when the files are written.

    def unpack(self) -> Documents:
        """The documents of a piece that holds its own bytes."""
        assert isinstance(self.store, bytes)
        keys, lengths, ids = np.split(np.frombuffer(self.store, np.uint8), [8 * self.documents, 12 * self.documents])
        return Documents(keys.view(np.uint64), lengths.view(np.int32), ids.view(self.id_type))

    @property
    def size(self) -> int:
        return 12 * self.documents + np.dtype(self.id_type).itemsize * self.tokens


def open_pieces(pieces: list[Piece]) -> Documents:
    """The pieces' documents, end to end. Each is read straight into its place."""
    documents, tokens = sum(piece.documents for piece in pieces), sum(piece.tokens for piece in pieces)
    id_type = np.result_type(*{piece.id_type for piece in pieces})
    whole = Documents(np.empty(documents, np.uint64), np.empty(documents, np.int32), np.empty(tokens, id_type))
    document = token = 0
    for piece in pieces:
        rows, ids = slice(document, document + piece.documents), whole.ids[token : token + piece.tokens]
        stored_ids = ids if ids.dtype == piece.id_type else np.empty(piece.tokens, piece.id_type)
        with storage.open_to_read(str(piece.store)) as file:
            file.seek(piece.start)
            for array in (whole.keys[rows], whole.lengths[rows], stored_ids):
                if file.readinto(array.data) != array.nbytes:  # type: ignore[attr-defined]
                    raise OSError(f"the temp file {piece.store!s} has been cut short")
        if stored_ids is not ids:
            ids[:] = stored_ids
        document, token = rows.stop, token + piece.tokens
    return whole


def documents_of(rows: pa.RecordBatch, options: ExportOptions) -> tuple[Documents, np.ndarray]:
    """A dataset's rows as documents, and which of them are for validation.

    Only its ids decide a document's split, so duplicates stay together. Its key also depends on the seed and on its
    `source` and `id`, so that a shuffle takes duplicates apart.
    """
    column = rows["token_ids"]
    ids, lengths = column.flatten().to_numpy(), column.value_lengths().to_numpy()
    ids = ids.astype(np.uint16 if ids.max(initial=0) < 1 << 16 and ids.min(initial=0) >= 0 else np.int32)
    hashes = np.zeros(len(rows), np.int64)
    if options.validation or options.shuffle is not None:
        _hash_into(hashes, ids, offsets_of(lengths))
    is_validation = hashes.view(np.uint64) >> 11 < options.validation * 2**53
    if options.shuffle is not None:
        hashes ^= options.shuffle
        for name in ("source", "id"):
            _hash_into(hashes, *Texts.from_arrow(rows[name].fill_null("")))
    return Documents(hashes.view(np.uint64), lengths, ids), is_validation


@kernel
def _hash_into(hashes: np.ndarray, values: np.ndarray, offsets: np.ndarray) -> None:
    """Mix each row's values into its hash. This must never change, or documents would move between the splits."""
    for row in range(len(hashes)):
        start, end = i64(offsets[row]), i64(offsets[row + 1])
        state = mix(hashes[row] ^ _MULTIPLIER, _MULTIPLIER) + end - start
        for at in range(start, end - 1, 2):
            state = mix(state ^ (i64(values[ix(at)]) << 32) ^ i64(values[ix(at + 1)]), _MULTIPLIER)
        if (end - start) & 1:
            state ^= i64(values[ix(end - 1)])
        hashes[row] = mix(mix(state, _MULTIPLIER), _MULTIPLIER)
