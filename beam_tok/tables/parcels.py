"""A parcel carries a word table between steps. On a cluster it holds the bytes, and locally it names a temp file.

Temp files are used because a local runner holds every shuffle in RAM, at several times its size.
"""

import uuid
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from beam_tok import storage
from beam_tok.tables.word_table import BUCKETS, WordTable, buckets_of
from beam_tok.text.texts import PADDING, Texts


class Parcel:
    """Rows `first:last` of a stored table.

    `store` is the table's bytes, or the path of a file that holds them. They are the counts, the hashes, the offsets
    and the words, in that order.
    """

    def __init__(self, store: bytes | str, rows: int, first: int, last: int, size: int) -> None:
        self.store, self.rows, self.first, self.last, self.size = store, rows, first, last, size

    @staticmethod
    def of(table: WordTable, spill: str | None) -> Parcel:
        (data, offsets), rows = table.words, len(table.counts)
        columns = [column.data for column in (table.counts, table.hashes, offsets, data[: offsets[-1]])]
        size = sum(column.nbytes for column in columns)
        if spill is None:
            return Parcel(b"".join(columns), rows, 0, rows, size)
        path = f"{spill}/{uuid.uuid4().hex}"
        with storage.naming(path), open(path, "wb") as file:
            file.writelines(columns)
        return Parcel(path, rows, 0, rows, size)

    def __len__(self) -> int:
        return self.last - self.first

    def open(self) -> WordTable:
        counts, hashes = self._column(0, np.int64), self._column(8, np.int64)
        offsets = self._column(16, np.uint32, extra=1)
        data = np.empty(int(offsets[-1] - offsets[0]) + PADDING, np.uint8)
        self._fill(data[:-PADDING], 20 * self.rows + 4 + int(offsets[0]))
        return WordTable(Texts(data, offsets - offsets[0]), counts, hashes)

    def split(self, partitions: int) -> Iterator[tuple[int, Parcel]]:
        """Yield each partition's number and its rows.

        A table is sorted by bucket, so a partition's rows are adjacent.
        """
        owners = buckets_of(self._column(8, np.int64)).astype(np.int64) * partitions // BUCKETS
        edges = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(self)]
        for first, last in pairwise(edges):
            share = Parcel(
                self.store,
                self.rows,
                self.first + first,
                self.first + last,
                self.size * (last - first) // len(self),
            )
            yield int(owners[first]), share if isinstance(self.store, str) else Parcel.of(share.open(), None)

    def _column(self, bytes_before: int, kind: Any, extra: int = 0) -> np.ndarray:
        column = np.empty(len(self) + extra, kind)
        self._fill(column, bytes_before * self.rows + column.itemsize * self.first)
        return column

    def _fill(self, array: np.ndarray, start: int) -> None:
        if isinstance(self.store, bytes):
            array[:] = np.frombuffer(self.store, array.dtype, len(array), start)
            return
        with open(self.store, "rb") as file:
            file.seek(start)
            if file.readinto(array.data) != array.nbytes:
                raise OSError(f"the temp file {self.store} has been cut short")


def pack(tables: Iterable[WordTable], spill: str | None) -> Iterator[Parcel]:
    return (Parcel.of(table, spill) for table in tables if len(table.counts))
