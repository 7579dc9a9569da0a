"""CSV and TSV. The first row names the columns, and every value is text.

Python's `csv` module parses them, because its strict mode reports a stray quotation mark. Arrow's parser would silently
join the rows that follow one.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from beam_tok.corpus.batch import RAW_KEPT, Parsed, no_field, not_text, too_large
from beam_tok.corpus.columns import Survey, Types
from beam_tok.corpus.formats.lines import text_of
from beam_tok.corpus.formats.parsing import Record, largest_held, parse_records
from beam_tok.corpus.shards import Shard, Slice
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions

_SEPARATORS = {"csv": ",;\t|", "tsv": "\t,;|"}  # The first is the usual one. Excel uses ";" in much of Europe.
_LONGEST_HEADER = 1 << 20
_QUOTED_CELL = r'"[^"]*+(?:""[^"]*+)*+"'


class _Header(NamedTuple):
    names: list[str]
    separator: str
    lines: int  # The header and what stands before it take this many lines.
    text: str  # This is the header as it is written.


class _BadQuoting(BeamTokError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(
            f"the quoting of the row at line {line} is broken ({cause}), so it is unclear where the row ends: mend it, "
            "or pass `quoting` none if quotation marks in this file are ordinary text"
        )


def read(file: BinaryIO, piece: Slice, options: ReadOptions, kept: Types) -> Iterator[Parsed]:
    return parse_records(_records(_lines_in(file, options), piece.shard, options, list(kept)), options, kept, "line")


def survey(file: BinaryIO, piece: Slice, options: ReadOptions) -> Iterator[Survey]:
    if header := _read_header(_lines_in(file, options), piece.shard, options):
        yield Survey({name: pa.string() for name in options.keep_columns if name in header.names})


def _lines_in(file: BinaryIO, options: ReadOptions) -> Iterator[str]:
    return iter(partial(text_of(file, options).readline, largest_held(options) + 1), "")


def _records(text: Iterator[str], shard: Shard, options: ReadOptions, kept: list[str]) -> Iterator[Record]:
    if not (header := _read_header(text, shard, options)):
        return
    names, width = header.names, len(header.names)
    fields = {"id": options.id_field} | {name: name for name in kept if name != "text"}
    for name in (*options.text_fields, *fields.values()):
        if names.count(name) > 1:
            raise BeamTokError(f"it has more than one column named {name!r}")
    places = [(column, names.index(name)) for column, name in fields.items() if name in names]
    text_places = list(map(names.index, options.text_fields))
    quoting = options.quoting or (_infer_quoting(shard, options) if header.separator == "\t" else "standard")
    is_cut = False
    for line, cells, lines in _rows(text, header, quoting, options):
        # pandas does not quote a cell that holds a lone carriage return, so such a row comes in two halves.
        was_cut, is_cut = is_cut, lines[-1].endswith("\r") and header.text.endswith("\n")
        if not any(cells) or (len(cells) < width and lines[0].isspace()):
            continue
        if is_cut or was_cut:
            reason = "a carriage return outside quotation marks cuts its row in two"
        # Spare separators after the last cell are harmless, unless they could be the end of the text.
        elif len(cells) < width or any(cells[width:]) or (len(cells) > width and width - 1 in text_places):
            reason = f"it has {len(cells)} cells, and the header has {width}, with {header.separator!r} as `separator`"
            if len(lines) > 1:
                raise _BadQuoting(line, reason)
        elif cells == names and width > 1:
            reason = "it repeats the header"
        else:
            values: dict[str, str | None] = {column: cells[place] for column, place in places}
            values["text"] = "\n".join([cells[place] for place in text_places])
            values["id"] = values.get("id") or None
            try:
                "".join(filter(None, values.values())).encode()
                yield Record(line, values)
                continue
            except UnicodeEncodeError:
                reason = str(not_text(options.encoding))
        yield Record(line, None, reason, "".join(lines).encode("utf-8", "surrogateescape")[:RAW_KEPT])


def _read_header(text: Iterator[str], shard: Shard, options: ReadOptions) -> _Header | None:
    """Read up to the end of the header. Its separator is the one under which it names the text's columns."""
    separators = options.separator or _SEPARATORS[shard.format]
    number = 0
    for line in text:
        number, line = number + 1, line.lstrip("\ufeff")
        # A quoted name may hold a line break.
        is_quoted = options.quoting != "none" and re.search(f'(^|[{re.escape(separators)}])"', line)
        while is_quoted and line.count('"') % 2:
            if not (more := next(text, "")) or len(line) > _LONGEST_HEADER:
                raise _BadQuoting(number, "a quotation mark in the header is never closed")
            number, line = number + 1, line + more
        if hint := re.fullmatch(r'"?sep=(.)"?[\r\n]*', line):  # Excel takes the separator from such a line.
            separators = options.separator or hint[1]
        elif line.strip(f" \r\n{separators}"):
            csv.field_size_limit(2**31 - 1)
            splits = {own: _names_in(line, own, options) for own in separators}
            fitting = [own for own, names in splits.items() if set(options.text_fields) <= set(names)]
            if not fitting:
                if re.search("[\ud800-\udfff]", line):
                    raise BeamTokError(f"its header is {not_text(options.encoding)}")
                names = max(splits.values(), key=len)
                missing = next(name for name in options.text_fields if name not in names)
                raise BeamTokError(f"its first row must name the columns, and has {no_field(missing, names)}")
            if len({tuple(splits[own]) for own in fitting}) > 1:
                raise BeamTokError(f"its cells may be parted by {fitting[0]!r} or by {fitting[1]!r}: pass `separator`")
            return _Header(splits[fitting[0]], fitting[0], number, line)
    return None


def _names_in(header: str, separator: str, options: ReadOptions) -> list[str]:
    """The columns' names. One that differs from a wanted name only in its case, as TEXT does, stands for that name."""
    names = [name.strip() for name in next(csv.reader(io.StringIO(header, newline=""), delimiter=separator))]
    wanted = (*options.text_fields, options.id_field, *options.keep_columns)
    lacking = {name.lower(): name for name in wanted if name not in names}
    return [name if name in wanted else lacking.get(name.lower(), name) for name in names]


def _rows(
    text: Iterable[str], header: _Header, quoting: str, options: ReadOptions
) -> Iterator[tuple[int, list[str], list[str]]]:
    """Yield each row's line number, its cells, and the lines that it was parsed from."""
    largest = largest_held(options)
    number, lines, size = header.lines + 1, list[str](), 0

    def noted_lines() -> Iterator[str]:
        nonlocal size
        for line in text:
            lines.append(line)
            if (size := size + len(line)) > largest:
                if len(lines) > 1:
                    raise _BadQuoting(number, "a quotation mark is never closed")
                raise BeamTokError(f"line {number} is far {too_large(largest)}")
            yield line

    mode: Any = csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL
    try:
        for cells in csv.reader(noted_lines(), delimiter=header.separator, quoting=mode, strict=True):
            yield number, cells, lines
            number, lines, size = number + len(lines), [], 0
    except csv.Error as error:
        raise _BadQuoting(number, str(error)) from None


def _infer_quoting(shard: Shard, options: ReadOptions) -> str:
    """A spreadsheet quotes the cells of TSV as in CSV, but a script often does not. The first telling row decides."""
    with shard.open() as file:
        text = _lines_in(file, options)
        header = _read_header(text, shard, options)
        assert header is not None
        if re.search(r'(^|\t)"', header.text):
            return "standard"
        passed = header.lines
        while (line := next(text, "")) and '"' not in line:
            passed += 1
        cell, tabs = rf'(?:{_QUOTED_CELL}|[^"\t]*+)', len(header.names) - 1
        well_quoted, doubtful, joined = re.compile(rf"{cell}(?:\t{cell})*+[\r\n]*"), 0, 0
        try:
            for number, cells, lines in _rows(chain([line], text), header._replace(lines=passed), "standard", options):
                if '"' not in lines[0]:
                    continue
                fits_unquoted = all(own.count("\t") == tabs or own.isspace() for own in lines)
                if not well_quoted.fullmatch("".join(lines)) or (len(cells) != tabs + 1 and fits_unquoted):
                    raise _BadQuoting(number, "")
                if len(cells) == tabs + 1 and len(lines) == 1 and (not fits_unquoted or '"' in "".join(cells)):
                    return "standard"
                # A row of several lines could also be two stray marks, so it counts only if no later row objects.
                if len(cells) == tabs + 1 and not fits_unquoted:
                    joined = joined or number
                doubtful = doubtful or number
            if joined:
                return "standard"
        except _BadQuoting:
            doubtful = joined
    if doubtful:
        raise BeamTokError(
            f"the quotation marks at line {doubtful} may enclose a cell, or be part of the text: "
            "pass `quoting` standard or `quoting` none"
        )
    return "none"
