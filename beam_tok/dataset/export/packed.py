"""Parquet rows of equal length. Documents follow one another, and one that does not fit goes on in the next row."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from beam_tok.dataset.export.layout import Buckets, Stretch
from beam_tok.dataset.parts import StagedFile, closed_file, parquet_writer
from beam_tok.dataset.staging import new_staged_file
from beam_tok.options import ExportOptions

FILE_TOKENS = 1 << 26  # Files are fairly small, because each is written by one core.
_GROUP_TOKENS = 1 << 21
_SCHEMA = pa.schema({"input_ids": pa.list_(pa.int32()), "seq_lengths": pa.list_(pa.int32())})


def size_of(documents: int, tokens: int, id_type: str) -> int:
    return tokens


def stretches(size: int, id_type: str, options: ExportOptions) -> list[Stretch]:
    length = options.length or 1
    step, end = max(FILE_TOKENS // length, 1) * length, size - size % length
    return [Stretch(start, min(start + step, end), id_type) for start in range(0, end, step)]


def write(buckets: Buckets, stretch: Stretch, options: ExportOptions, staging: str) -> dict[str, StagedFile]:
    length, file = options.length or 1, new_staged_file(staging, "parquet")
    with parquet_writer(file, _SCHEMA, "input_ids") as parquet:
        for ids, document_ends in _groups(buckets, stretch, max(_GROUP_TOKENS // length, 1) * length):
            row_edges = np.arange(0, len(ids) + 1, length, dtype=np.int32)
            edges = np.union1d(row_edges, document_ends).astype(np.int32)
            lengths = pa.ListArray.from_arrays(np.searchsorted(edges, row_edges).astype(np.int32), np.diff(edges))
            parquet.write_table(pa.table([pa.ListArray.from_arrays(row_edges, ids), lengths], _SCHEMA), len(row_edges))
    return {"parquet": closed_file(file)}


def _groups(buckets: Buckets, stretch: Stretch, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield `size` ids at a time, with the places among them at which documents end.

    The groups do not depend on where the buckets end, and so neither do the file's bytes.
    """
    start, ids, filled, ends = stretch.start, np.empty(size, np.int32), 0, []
    for position, documents in buckets:
        all_ends = position + np.cumsum(documents.lengths, dtype=np.int64)
        while (at := start + filled) < min(position + len(documents.ids), stretch.stop):
            until = min(start + size, position + len(documents.ids), stretch.stop)
            ids[filled : until - start], filled = documents.ids[at - position : until - position], until - start
            ends.append(all_ends[slice(*np.searchsorted(all_ends, [at, until], "right"))] - start)
            if filled == size or until == stretch.stop:
                yield ids[:filled], np.concatenate(ends)
                start, filled, ends = until, 0, []
