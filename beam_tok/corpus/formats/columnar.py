"""Takes records from Arrow batches, for the formats that store columns: Parquet and Arrow's own."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tok.corpus.batch import RAW_KEPT, Parsed, no_field, too_large
from beam_tok.corpus.columns import Survey, Types, converted, has_long_integer_type, plain, survey_column
from beam_tok.corpus.fields import after, first_key
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions
from beam_tok.text.texts import BATCH_SIZE

# Given the names of some columns, this yields batches of them. Each comes with the number of its first row.
Rows = Callable[[list[str]], Iterator[tuple[int, pa.RecordBatch]]]
_TEXT_TYPES = (pa.string(), pa.binary(), pa.large_binary(), pa.null())
_LINE_FEED = pa.scalar(b"\n", pa.large_binary())


def survey_table(schema: pa.Schema, rows_of: Rows, options: ReadOptions) -> Iterator[Survey]:
    empty = _no_rows(schema)
    found = {name: _column_at(empty, name) for name in options.keep_columns if name != "text"}
    types = {name: plain(column.type) for name, column in found.items() if column is not None}
    yield Survey(types)
    if names := [name for name, kind in types.items() if has_long_integer_type(kind)]:
        for _, rows in rows_of(_roots(schema, names)):
            yield from (survey_column(name, _column_at(rows, name)) for name in names)


def read_table(schema: pa.Schema, rows_of: Rows, options: ReadOptions, kept: Types) -> Iterator[Parsed]:
    others = {"id": (options.id_field, pa.string())} | {n: (n, kind) for n, kind in kept.items() if n != "text"}
    roots = _roots(schema, [*options.text_fields, *(path for path, _ in others.values())])
    _texts_of(_no_rows(schema), options)  # A wrong `text_field` is refused even if the file has no rows.
    for position, rows in rows_of(roots):
        raw = _texts_of(rows, options)
        found = {name: (_column_at(rows, path), kind) for name, (path, kind) in others.items()}
        for first, last in _even_ranges(raw):
            texts, rejects = _readable(raw[first:last], position + first, options)
            good = texts.is_valid()
            columns = {name: converted(own[first:last], kind) for name, (own, kind) in found.items() if own is not None}
            for column in columns.values():
                column.validate(full=True)  # A string that is not UTF-8 would make the whole dataset unreadable.
            columns["text"] = texts
            if rejects:
                columns = {name: column.filter(good) for name, column in columns.items()}
            yield Parsed(columns, position + first + np.flatnonzero(good), rejects, "row")


def _no_rows(schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch([pa.nulls(0, field.type) for field in schema], names=schema.names)


def _roots(schema: pa.Schema, paths: list[str]) -> list[str]:
    """The columns in which these paths begin."""
    roots = sorted({name for path in paths if (name := first_key(path, schema.names)) is not None})
    for name in roots:
        if schema.names.count(name) > 1:
            raise BeamTokError(f"it has more than one column named {name!r}")
    return roots


def _texts_of(rows: pa.RecordBatch, options: ReadOptions) -> pa.Array:
    texts = []
    for path in options.text_fields:
        if (column := _column_at(rows, path, text_name=path)) is None:
            raise BeamTokError(no_field(path, [own for field in rows.schema for own in _paths_in(field)]))
        texts.append(column)
    if len(texts) == 1:
        return texts[0]
    by_row = np.arange(len(texts) * len(rows)).reshape(len(texts), len(rows)).T.ravel()
    return _join_lines(pa.concat_arrays(texts).take(by_row), np.full(len(rows), len(texts)))


def _column_at(rows: pa.RecordBatch, path: str, text_name: str | None = None) -> pa.Array | None:
    """The column at a path, or None. `fields.value_at` has the same rules. With `text_name`, the result is bytes."""
    key = first_key(path, rows.schema.names)
    return None if key is None else _follow(rows.column(rows.schema.names.index(key)), after(key, path), text_name)


def _follow(column: pa.Array, path: str | None, text_name: str | None) -> pa.Array | None:
    kind = column.type
    if path is None and not text_name:
        return column
    if pa.types.is_map(kind) and path is not None:
        return _follow(pc.map_lookup(column, pa.scalar(path).cast(kind.key_type), "last"), None, text_name)
    if _is_list(kind):
        if (items := _follow(column.flatten(), path, text_name)) is None:
            return None
        lines = items if text_name else converted(items, pa.string()).cast(pa.large_binary())
        joined = _join_lines(lines, pc.list_value_length(column).fill_null(0).to_numpy())
        return joined if text_name else joined.cast(pa.string())
    if path is None:
        if plain(kind) not in _TEXT_TYPES:
            raise BeamTokError(f"column {text_name!r} is {plain(kind)}, not a string")
        return column.cast(pa.large_binary())
    names = kind.names if pa.types.is_struct(kind) else []
    key = first_key(path, names)
    return None if key is None else _follow(pc.struct_field(column, [names.index(key)]), after(key, path), text_name)


def _join_lines(lines: pa.Array, per_row: np.ndarray) -> pa.Array:
    """Join each row's lines with line feeds, leaving out nulls. A row with no other line is null."""
    kept_before = np.concatenate(([0], np.cumsum(lines.is_valid(), dtype=np.int64)))
    offsets = kept_before[np.concatenate(([0], np.cumsum(per_row, dtype=np.int64)))]
    lists = pa.LargeListArray.from_arrays(offsets, lines.drop_null(), mask=pa.array(np.diff(offsets) == 0))
    return pc.binary_join(lists, _LINE_FEED)


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _paths_in(field: pa.Field) -> list[str]:
    kind = field.type
    while _is_list(kind):
        kind = kind.value_type
    return (
        [f"{field.name}.{own}" for inner in kind for own in _paths_in(inner)]
        if pa.types.is_struct(kind)
        else [field.name]
    )


def _even_ranges(raw: pa.Array) -> Iterator[tuple[int, int]]:
    """Split decoded rows into ranges of about equal size in bytes.

    The footer cannot show how large each row is, least of all if the column is stored as a dictionary.
    """
    batches = np.cumsum(pc.binary_length(raw).fill_null(0)) // (2 * BATCH_SIZE)
    edges = [0, *(np.flatnonzero(np.diff(batches)) + 1).tolist(), len(raw)]
    return pairwise(edges)


def _readable(raw: pa.Array, position: int, options: ReadOptions) -> tuple[pa.Array, list[tuple[int, str, bytes]]]:
    """The texts, with a null in place of each reject."""
    limit = int(options.max_record_size)
    lengths = np.asarray(pc.binary_length(raw).fill_null(-1))
    rejects: list[tuple[Any, str, bytes]] = [
        (row, f"field {options.text_fields[0]!r} is null, not a string", b"") for row in np.flatnonzero(lengths < 0)
    ]
    rejects += [
        (row, too_large(limit), raw[row].as_buffer()[:RAW_KEPT].to_pybytes()) for row in np.flatnonzero(lengths > limit)
    ]
    raw = raw.take(pa.array(np.arange(len(raw)), mask=lengths > limit))
    try:
        texts = raw.cast(pa.string())
    except pa.ArrowInvalid:
        values = raw.to_pylist()
        for row, value in enumerate(values):
            if value and value.decode("utf-8", "ignore").encode() != value:
                rejects.append((row, "not valid UTF-8", value))
                values[row] = None
        texts = pa.array(values, pa.string())
    return texts, sorted((position + int(row), reason, data) for row, reason, data in rejects)
