"""JSON Lines: one object to a line."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from beam_tok.corpus.batch import Parsed, Unreadable, not_text
from beam_tok.corpus.columns import Spelled, Survey, Types, survey_column, to_array, to_column
from beam_tok.corpus.fields import FieldPicker, NotUnicode, require_unicode
from beam_tok.corpus.formats.json_scan import ABSENT, END, KIND, OTHER, PLAIN_STRING, START, Found, scan_objects
from beam_tok.corpus.formats.lines import Lines, lines_of
from beam_tok.corpus.formats.parsing import left_over, parse_blocks, with_the_rest
from beam_tok.corpus.shards import Slice
from beam_tok.options import ReadOptions
from beam_tok.text.texts import PADDING, Spans, Texts

_DECODER = json.JSONDecoder(parse_float=Spelled)


def read(file: BinaryIO, piece: Slice, options: ReadOptions, kept: Types) -> Iterator[Parsed]:
    return parse_blocks(lines_of(file, piece, options), JsonLines(options, kept).parse, options)


def survey(file: BinaryIO, piece: Slice, options: ReadOptions) -> Iterator[Survey]:
    parser = JsonLines(options, dict.fromkeys(options.keep_columns, pa.null()))
    for block in lines_of(file, piece, options):
        if isinstance(block, Lines):
            yield from parser.survey(block)


class JsonLines:
    def __init__(self, options: ReadOptions, kept: Types) -> None:
        fields = {"text": options.text_fields[0], "id": options.id_field} | {n: n for n in kept if n != "text"}
        self._picker = FieldPicker.of(options.text_fields, options.id_field, kept)
        self._encoding = options.encoding
        self._types = {"text": pa.string(), "id": pa.string()} | kept
        names = list(dict.fromkeys(fields.values()))
        self._names = Texts.from_bytes([name.encode("utf-8", "surrogateescape") for name in names])
        self._places = {column: names.index(field) for column, field in fields.items() if column != "text"}
        # The scanner finds one text, and only keys at the top of a record.
        self._can_scan = len(options.text_fields) == 1 and not any("." in name for name in names)

    def parse(self, lines: Lines) -> Parsed:
        found = self._scan(lines)
        columns = {"text": found.texts.to_arrow()}
        for column, place in self._places.items():
            columns[column] = _to_column(lines.data, found.values[place], self._types[column])
        parsed = with_the_rest(columns, lines, found.taken, self._parse_one, self._types)
        return parsed._replace(text_fields=frozenset(self._picker.text_fields))

    def survey(self, lines: Lines) -> Iterator[Survey]:
        found, others = self._scan(lines), []
        for _, line in left_over(lines, found.taken):
            with contextlib.suppress(Unreadable):  # Reading will report it.
                others.append(self._parse_one(line) or {})
        for column, place in self._places.items():
            values = found.values[place]
            if column != "id" and (values[:, END].any() or any(column in record for record in others)):
                if (values[:, KIND] == PLAIN_STRING).any():  # One string makes the whole column text.
                    yield survey_column(column, None)
                else:
                    parsed = _to_values(lines.data, values) + [record.get(column) for record in others]
                    yield survey_column(column, to_array(parsed))

    def _scan(self, lines: Lines) -> Found:
        texts = Texts(np.empty(lines.size + PADDING, np.uint8), np.zeros(lines.number + 1, np.uint32))
        values, taken = np.empty((self._names.number, lines.number, 3), np.uint32), np.zeros(lines.number, np.bool_)
        rows = scan_objects(lines.data, lines.edges, self._names, Found(texts, values, taken)) if self._can_scan else 0
        return Found(Texts(texts.data, texts.offsets[: rows + 1]), values[:, :rows], taken)

    def _parse_one(self, line: bytes) -> dict[str, Any] | None:
        text = line.decode("utf-8", "surrogateescape").lstrip("\ufeff")
        if not text.strip():
            return None
        try:
            record = _DECODER.decode(text)
        except (ValueError, RecursionError) as error:
            _require_text(line, self._encoding)
            cause = str(getattr(error, "msg", error)).removesuffix(" at")
            raise Unreadable(f"broken JSON ({cause}); {_advice(text)}") from None
        if not isinstance(record, dict):
            raise Unreadable(f"not a JSON object; {_advice(text)}")
        try:
            return require_unicode(self._picker.pick(record))
        except NotUnicode:
            _require_text(line, self._encoding)
            raise


def _advice(line: str) -> str:
    opens_document = line.strip() == "{" or line.lstrip().startswith("[")
    return "each line must be one object" + ". If the file is one JSON document, pass `format` json" * opens_document


def _to_column(data: np.ndarray, values: np.ndarray, kind: pa.DataType) -> pa.Array:
    kinds = values[:, KIND]
    if (kinds == ABSENT).all():
        return pa.nulls(len(kinds), kind)
    if kind != pa.string() or (kinds == OTHER).any():
        return to_column(_to_values(data, values, Spelled if kind == pa.string() else float), kind)
    quoted, present = kinds == PLAIN_STRING, kinds != ABSENT
    texts = Spans(data, (values[:, START] + quoted) * present, (values[:, END] - quoted) * present).gather()
    return texts.to_arrow() if present.all() else texts.to_arrow().take(pa.array(np.arange(len(kinds)), mask=~present))


def _to_values(data: np.ndarray, values: np.ndarray, number: type = float) -> list[Any]:
    """Parse the JSON values at these positions.

    They are joined into one JSON list, so that one call parses them all.
    """
    present = values[:, KIND] != ABSENT
    raw = Spans(data, values[present, START], values[present, END]).gather()
    listed = np.insert(raw.data[: raw.size], raw.offsets[1:-1].astype(np.int64), ord(","))
    parsed = iter(json.loads(b"[" + listed.tobytes() + b"]", parse_float=number))
    return [next(parsed) if is_there else None for is_there in present.tolist()]


def _require_text(line: bytes, encoding: str) -> None:
    try:
        line.decode()
    except UnicodeDecodeError:
        raise not_text(encoding) from None
