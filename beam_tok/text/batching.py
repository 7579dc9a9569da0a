"""Turns the texts that a Python program holds into batches for the kernels."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from beam_tok.errors import BeamTokError
from beam_tok.text.texts import BATCH_SIZE, Texts, check_size, utf8


def batches_of_texts(texts: Iterable[str]) -> Iterator[Texts]:
    """`texts` is any iterable of strings. An Arrow column is read in place, with no Python string for each text."""
    require_many(texts)
    if is_arrow(texts):
        return (batch for chunk in getattr(texts, "chunks", [texts]) for batch in _from_arrow(chunk))
    return _from_strings(texts)


def require_many(texts: Any) -> None:
    """Iterating over a table or a dict would give the names of its columns, and those would be taken for the texts."""
    if isinstance(texts, str | Mapping) or hasattr(texts, "columns"):
        raise TypeError(f"expected many strings, such as a list or one column, and not a {type(texts).__name__}")


def is_arrow(texts: Any) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(texts, arrow.Array | arrow.ChunkedArray)


def _from_strings(texts: Iterable[str]) -> Iterator[Texts]:
    batch, size = [], 0
    for text in texts:
        batch.append(utf8(text))
        size += len(batch[-1]) + 1
        if size >= BATCH_SIZE:
            yield Texts.from_bytes(batch)
            batch, size = [], 0
    yield Texts.from_bytes(batch)


def _from_arrow(column: Any) -> Iterator[Texts]:
    import pyarrow as pa

    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if kind not in (pa.string(), pa.large_string(), pa.string_view()):
        raise TypeError(f"expected a column of strings, not of {column.type}")
    if (column := column.cast(pa.large_string())).null_count:
        raise BeamTokError(f"{column.null_count:,} of the texts are null: drop or fill them")
    if not len(column):
        return
    _, offset_buffer, data = column.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(column) + 1, 8 * column.offset)
    batch_numbers = (offsets[:-1] + np.arange(len(column))) // BATCH_SIZE
    for first, last in pairwise([0, *(np.flatnonzero(np.diff(batch_numbers)) + 1).tolist(), len(column)]):
        own = offsets[first : last + 1] - offsets[first]
        buffers = [None, pa.py_buffer(own.astype(np.int32)), data.slice(offsets[first], check_size(int(own[-1])))]
        (texts := pa.Array.from_buffers(pa.string(), last - first, buffers)).validate(full=True)
        yield Texts.from_arrow(texts)
