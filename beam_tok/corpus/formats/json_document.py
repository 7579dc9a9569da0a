"""One JSON document, read as a stream. Each value that the text's path reaches through lists is a record.

Take `{"data": [{"title": "T", "paragraphs": [{"context": "a"}, {"context": "b"}]}]}`. The path
`data.paragraphs.context` gives two records. The path `data.title` leaves the text's path at the article, so both
records get its value "T". With several text fields, a record is the innermost object that holds them all.
"""

import contextlib
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, BinaryIO

from beam_tok.corpus.batch import RAW_KEPT, Parsed, Unreadable, no_field, not_text
from beam_tok.corpus.columns import Survey, Types, as_json
from beam_tok.corpus.fields import FieldPicker, NotUnicode, after, first_key, require_unicode, value_at
from beam_tok.corpus.formats.json_events import Events
from beam_tok.corpus.formats.lines import text_of
from beam_tok.corpus.formats.parsing import Record, parse_records, survey_records
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions

Paths = dict[str, Any]  # This maps each column to what is left of its path.
_Found = dict[str, Any] | tuple[str, Any]  # This is a record's values, or a reject's reason and contents.
_HELD = 1 << 20  # An object's records wait for its end, unless it has more characters than this.
_MOST_MEMBERS_SHOWN = 100


def read(file: BinaryIO, options: ReadOptions, kept: Types) -> Iterator[Parsed]:
    document = _Document(file, options, list(kept))
    return parse_records(document.records(), options, kept, "record", document.picker)


def survey(file: BinaryIO, options: ReadOptions) -> Iterator[Survey]:
    return survey_records(_Document(file, options, list(options.keep_columns)).records(), options)


class _Document:
    def __init__(self, file: BinaryIO, options: ReadOptions, kept: list[str]) -> None:
        self._options, self._events = options, Events(text_of(file, options), options)
        names = options.text_fields
        levels = zip(*(name.split(".") for name in names), strict=False)
        shared = [level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)]
        self._path = ".".join(shared) if shared else None  # This leads to the records.
        self._others: Paths = {name: name for name in kept if name != "text"} | {"id": options.id_field}
        self._is_joined, self._has_no_record = len(names) > 1, True
        self._default_id = options.id_field == ReadOptions.id_field
        if self._default_id:  # The id stands beside the text. An outer object's id would not tell its records apart.
            self._others["id"] = ".".join([*(shared if len(names) > 1 else shared[:-1]), "id"])
        self.picker = FieldPicker({name: after(self._path, name) if self._path else name for name in names}, {})

    def records(self) -> Iterator[Record]:
        try:
            found = (own for first in self._events for own in self._in_value(*first, self._path, self._others))
            for number, own in enumerate(found):
                try:
                    yield Record(number, require_unicode(own)) if isinstance(own, dict) else _reject(number, *own)
                except NotUnicode as reason:
                    cause = not_text(self._options.encoding) if self._events.has_bad_bytes else reason
                    yield _reject(number, str(cause), own)
        except RecursionError:
            raise BeamTokError("its JSON is nested too deeply") from None

    def _in_value(self, event: str, value: Any, path: str | None, others: Paths) -> Iterator[_Found]:
        if event == "start_array":
            for event, value in self._events:
                if event == "end_array":
                    return
                yield from self._in_value(event, value, path, others)
        elif event == "start_map" and path is not None:
            yield from self._in_object(path, others)
        elif path is None or (event == "string" and path == self._options.text_field == ReadOptions.text_field):
            yield self._pick(self._events.build(event, value), others)  # In a plain list of strings, each is a text.
        else:
            yield no_field(path, []), value

    def _pick(self, record: Any, others: Paths) -> _Found:
        self._has_no_record = False
        try:
            return self.picker.pick(record) | _values_in(record, others)
        except Unreadable as reason:
            return str(reason), record

    def _in_object(self, path: str, others: Paths) -> Iterator[_Found]:
        """Yield the records below an object, with the values of any columns whose paths branch off here."""
        events, start = self._events, self._events.read
        members: dict[str, Any] = {}
        held: list[_Found] = []
        seen: list[str] = []  # These are paths to suggest, if the text's is not found.
        text_key, is_streaming, own_paths = None, False, others
        for event, key in events:
            if event == "end_map":
                break
            event, value = next(iter(events))
            if _begins(key, path) and len(key) >= len(text_key or ""):
                if is_streaming and key != text_key:
                    raise BeamTokError(f"one object has both {text_key!r} and {key!r}, so the text's path is ambiguous")
                inner = {column: after(key, own) for column, own in others.items() if _begins(key, own)}
                own_paths = {column: own for column, own in others.items() if column not in inner}
                if self._default_id and event == "start_array":  # Many records would share the id beside the list.
                    own_paths.pop("id", None)
                text_key, held = key, held if key == text_key else []
                for found in self._in_value(event, value, after(key, path), inner):
                    held.append(found)
                    if events.read - start > _HELD:
                        if is_streaming or all(first_key(own, members) for own in own_paths.values()):
                            is_streaming = True
                            yield from _with_values(held, _values_in(members, own_paths))
                            held = []
                        elif events.read - start > events.largest:
                            raise BeamTokError(
                                f"the field {min(own_paths.values())!r} is missing, or comes after more than "
                                "`max_record_size` of the text that it describes"
                            )
            elif any(_begins(key, own) for own in others.values()) or (self._is_joined and _begins(path, key)):
                members[key] = events.build(event, value)
            else:
                if event in ("start_map", "start_array"):
                    inner_paths = events.skip(outline=text_key is None and self._has_no_record)
                    seen += ([f"{key}.{own}" for own in inner_paths] or [key]) * (len(seen) < _MOST_MEMBERS_SHOWN)
                elif text_key is None and len(members) < _MOST_MEMBERS_SHOWN:  # A reject would show these.
                    members[key] = events.build(event, value)
        # Several text fields may be real keys with dots, such as "doc.title" and "doc.body".
        if (
            text_key is None
            and self._is_joined
            and (flat := {after(path, k): v for k, v in members.items() if _begins(path, k)})
        ):
            held.append(self._pick(flat, {}))
        elif text_key is None:
            yield no_field(path, list(dict.fromkeys([*members, *seen]))), members
        yield from _with_values(held, _values_in(members, own_paths))


def _begins(key: str, path: str | None) -> bool:
    return path is not None and path.startswith(key) and path[len(key) : len(key) + 1] in ("", ".")


def _values_in(record: Any, paths: Paths) -> dict[str, Any]:
    values = {}
    for column, path in paths.items():
        with contextlib.suppress(LookupError):
            values[column] = value_at(record, path)
    return values


def _with_values(found: list[_Found], values: dict[str, Any]) -> list[_Found]:
    return [own | values if isinstance(own, dict) else own for own in found] if values else found


def _reject(number: int, reason: str, contents: Any) -> Record:
    return Record(number, None, reason, as_json(contents).encode("utf-8", "backslashreplace")[:RAW_KEPT])
