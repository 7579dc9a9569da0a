"""The slow path: parses in Python, one at a time, the records that a format's kernel did not take."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from beam_tok.corpus.batch import Parsed, Unreadable, too_large
from beam_tok.corpus.columns import Types, to_column
from beam_tok.corpus.formats.lines import Lines, LongLine
from beam_tok.options import ReadOptions

ParseOne = Callable[[bytes], dict[str, Any] | None]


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
