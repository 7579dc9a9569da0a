"""The slow path: parses in Python, one at a time, the records that no kernel takes."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_tok.corpus.batch import RAW_KEPT, Parsed, Unreadable, too_large
from beam_tok.corpus.columns import Survey, Types, as_json, survey_column, to_array, to_column
from beam_tok.corpus.fields import FieldPicker
from beam_tok.corpus.formats.lines import Lines, LongLine
from beam_tok.options import ReadOptions
from beam_tok.text.texts import BATCH_SIZE

ParseOne = Callable[[bytes], dict[str, Any] | None]
_RECORD_OVERHEAD = 100  # Each record counts as this many more characters, so that a group of tiny ones is bounded too.


def parse_blocks(
    blocks: Iterable[Lines | LongLine], parse: Callable[[Lines], Parsed], options: ReadOptions
) -> Iterator[Parsed]:
    """Parse each block of lines, and reject each line that is over the size limit."""
    for block in blocks:
        if isinstance(block, Lines):
            yield parse(block)
        else:
            reject = (block.position, too_large(int(options.max_record_size)), block.head)
            yield Parsed({"text": pa.array([], pa.string())}, np.empty(0, np.int64), [reject])


def left_over(lines: Lines, taken: np.ndarray) -> Iterator[tuple[int, bytes]]:
    """Yield the position and bytes of each line that the kernel did not take, except for empty lines."""
    starts, ends = lines.edges[:-1], lines.edges[1:]
    left = ~taken & ((ends - starts > 1) | (lines.data[starts] != ord("\n")))
    for start, end in zip(starts[left].tolist(), ends[left].tolist(), strict=True):
        yield lines.offset + start, lines.data[start:end].tobytes()


def with_the_rest(
    columns: dict[str, pa.Array], lines: Lines, taken: np.ndarray, parse_one: ParseOne, types: Types
) -> Parsed:
    """Parse the lines that the kernel did not take, and merge them in file order with the kernel's `columns`."""
    if taken.all():
        return Parsed(columns, lines.positions, [])
    rest = parse_each(left_over(lines, taken), parse_one, types)
    positions = np.concatenate((lines.positions[taken], rest.positions))
    if len(rest.positions):
        order = np.argsort(positions, kind="stable")
        columns = {name: pa.concat_arrays([columns[name], rest.columns[name]]).take(order) for name in types}
        positions = positions[order]
    return Parsed(columns, positions, rest.rejects)


def parse_each(raw_records: Iterable[tuple[int, bytes]], parse_one: ParseOne, types: Types) -> Parsed:
    """Parse each record. `parse_one` returns its values, returns None if it is blank, or raises Unreadable."""
    records, positions, rejects = [], [], []
    for position, raw in raw_records:
        try:
            if (record := parse_one(raw)) is not None:
                records.append(record)
                positions.append(position)
        except Unreadable as reason:
            rejects.append((position, str(reason), raw))
    columns = {name: to_column([record.get(name) for record in records], kind) for name, kind in types.items()}
    return Parsed(columns, np.array(positions, np.int64), rejects)


class Record(NamedTuple):
    """One record from a format that is parsed in Python."""

    position: int
    values: dict[str, Any] | None  # These are its columns. It is None for a reject.
    reason: str = ""
    raw: bytes = b""


def largest_held(options: ReadOptions) -> int:
    """A record must be parsed to find its end, even to reject it. One that is larger than this fails its file."""
    return max(int(options.max_record_size), int(ReadOptions().max_record_size))


def parse_records(
    records: Iterable[Record], options: ReadOptions, kept: Types, unit: str, picker: FieldPicker | None = None
) -> Iterator[Parsed]:
    """Gather records into columns. If a `picker` made them, it knows which text fields have been found."""
    types = {"text": pa.string(), "id": pa.string()} | kept
    for group in _in_groups(records, int(options.max_record_size)):
        good = [values for _, values, _, _ in group if values is not None]
        yield Parsed(
            {name: to_column([values.get(name) for values in good], kind) for name, kind in types.items()},
            np.array([position for position, values, _, _ in group if values is not None], np.int64),
            [(position, reason, raw) for position, values, reason, raw in group if values is None],
            unit,
            frozenset(picker.text_fields if picker else ()),
        )


def survey_records(records: Iterable[Record], options: ReadOptions) -> Iterator[Survey]:
    for group in _in_groups(records, int(options.max_record_size)):
        for name in options.keep_columns:
            if found := [record.values[name] for record in group if record.values and name in record.values]:
                yield survey_column(name, to_array(found))


def _in_groups(records: Iterable[Record], limit: int) -> Iterator[list[Record]]:
    """Group the records into about a batch each, and turn those that are over the size limit into rejects."""
    group, size = [], 0
    for record in records:
        own = size_of(record.values) if record.values else len(record.raw)
        if 4 * own > limit and record.values and len(text := record.values["text"].encode()) > limit:
            record = Record(record.position, None, too_large(limit), text[:RAW_KEPT])
        group.append(record)
        size += own + _RECORD_OVERHEAD
        if size >= BATCH_SIZE // 2:
            yield group
            group, size = [], 0
    if group:
        yield group


def size_of(values: dict[str, Any]) -> int:
    """About how many characters a record's values have."""
    return sum([len(value if type(value) is str else as_json(value)) for value in values.values()])
