"""Gathers a user's own elements into batches, window by window."""

from collections.abc import Callable, Iterator, Mapping
from types import UnionType
from typing import Any, Union

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from apache_beam.typehints import arrow_type_compatibility, schemas
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from beam_tok.corpus.batch import Batch, Reject
from beam_tok.corpus.columns import storable, to_column, type_of
from beam_tok.errors import BeamTokError
from beam_tok.text.texts import BATCH_SIZE
from beam_tok.transforms._beam.rows import Fields, Records, behind

_TEXT = (str, bytes)
_ROW_OVERHEAD = 64  # bytes, so that a batch of tiny records is bounded too


def text_records(
    rows: beam.PCollection,
    *,
    text_field: str = "text",
    id_field: str | None = "id",
    keep: tuple[str, ...] = (),
    label: str = "Gather",
) -> Records:
    """The batches of ReadCorpus, or batches made from strings, UTF-8 bytes, rows or dicts.

    With no `id_field`, records are left unnamed.
    """
    if isinstance(records := behind(rows), Records):
        if text_field != "text" or id_field not in ("id", None):
            raise BeamTokError("these records are read already: give text_field and id_field to ReadCorpus alone")
        if missing := set(keep) - {"text", *records.kept}:
            raise BeamTokError(f"to keep {', '.join(sorted(missing))}, give keep_columns to ReadCorpus")
        return records._replace(kept=records.kept | ({"text": str} if "text" in keep else {}))
    if "text" in keep and text_field != "text":
        raise BeamTokError(f"cannot keep column 'text' while the text is read from {text_field!r}")
    kept = {name: fields_of(rows).get(name, str if name == "text" else Any) for name in keep}
    types = arrow_types({name: kind for name, kind in kept.items() if name != "text"})

    def to_batch(elements: list[Any], timestamps: list[Any]) -> Batch:
        bare = set(map(type, elements)) <= {str, bytes}
        given = elements if bare else [text_of(element) for element in elements]
        rejects: tuple[Reject, ...] = ()
        if (texts := _as_strings(given)) is None:
            reasons = list(map(_fault_in, given))
            rejects = tuple(
                Reject("", 0, why, bad if isinstance(bad, bytes) else repr(bad).encode())
                for bad, why in zip(elements, reasons, strict=True)
                if why
            )
            elements, given, timestamps = (
                [item for item, why in zip(items, reasons, strict=True) if not why]
                for items in (elements, given, timestamps)
            )
            texts = pa.array(given, pa.string())
        nothing = pa.nulls(len(texts), pa.string())
        ids, sources = (
            nothing if bare or not f else to_column(column_of(elements, f), pa.string()) for f in (id_field, "source")
        )
        if id_field and ids.null_count:  # with no place in a file to name it by, a record is named by its text
            hashes = map(xxhash.xxh3_128_hexdigest, texts.view(pa.binary()).to_numpy(zero_copy_only=False))
            ids = pc.coalesce(ids, pa.array(list(hashes), pa.string()))
        columns = {"id": ids, "text": texts, "source": sources.fill_null("")}
        return Batch(pa.record_batch(columns | kept_columns(elements, types)), rejects, timestamps=timestamps)

    def text_of(element: Any) -> Any:
        try:
            return element if isinstance(element, _TEXT) else value_of(element, text_field)
        except BeamTokError as no_text:
            return no_text

    def size_of(element: Any) -> int:
        return 2 * len(text) if isinstance(text := text_of(element), _TEXT) else 0

    return Records(gather(rows, to_batch, size_of, label), kept)


def gather(
    rows: beam.PCollection, to_batch: Callable[..., Batch], size_of: Callable[[Any], int], label: str = "Gather"
) -> beam.PCollection:
    return rows | label >> beam.ParDo(_Gather(to_batch, size_of)).with_output_types(Batch)


def fields_of(rows: beam.PCollection) -> Fields:
    try:
        fields = dict(schemas.named_fields_from_element_type(rows.element_type))
    except (TypeError, ValueError):
        return {}  # no schema
    for name, hint in getattr(rows.element_type, "__annotations__", {}).items():
        if isinstance(hint, UnionType):  # Beam reads `int | None` as Any, but knows the older spelling
            fields[name] = Union[hint.__args__]  # noqa: UP007
    return fields


def arrow_types(fields: Fields) -> dict[str, pa.DataType | None]:
    """None where the schema does not say, and the values must."""
    types: dict[str, pa.DataType | None] = {}
    for name, kind in fields.items():
        try:
            schema = schemas.named_fields_to_schema([(name, kind)])
            types[name] = arrow_type_compatibility.arrow_schema_from_beam_schema(schema).types[0]
        except (TypeError, ValueError, NotImplementedError):
            types[name] = None
    return types


def kept_columns(elements: list[Any], types: Mapping[str, pa.DataType | None]) -> dict[str, pa.Array]:
    values = {name: [_plain(value_of(element, name)) for element in elements] for name in types}
    return {name: to_column(values[name], kind or storable(type_of(values[name]))) for name, kind in types.items()}


def as_dict(element: Any) -> dict[str, Any]:
    if isinstance(element, dict):
        return element
    return element._asdict() if hasattr(element, "_asdict") else getattr(element, "__dict__", {})


def value_of(element: Any, name: str) -> Any:
    try:
        return element[name] if isinstance(element, dict) else getattr(element, name)
    except (KeyError, AttributeError):
        found = f"the fields {', '.join(as_dict(element))}" if as_dict(element) else f"type {type(element).__name__}"
        raise BeamTokError(f"expected elements with a field {name!r}, but found one with {found}") from None


def column_of(elements: list[Any], name: str) -> list[Any]:
    """A field that elements need not have."""
    return [element.get(name) if isinstance(element, dict) else getattr(element, name, None) for element in elements]


def _plain(value: Any) -> Any:
    """Beam's own values, as Arrow knows them."""
    if isinstance(value, Timestamp):
        return value.to_utc_datetime(has_tz=True)
    return {name: _plain(item) for name, item in value._asdict().items()} if hasattr(value, "_asdict") else value


def _as_strings(texts: list[Any]) -> pa.Array | None:
    try:
        strings = pa.array(texts, pa.string())
    except (pa.ArrowException, UnicodeError):
        return None
    return None if strings.null_count else strings


def _fault_in(text: Any) -> str | None:
    if isinstance(text, BeamTokError):
        return str(text)
    if not isinstance(text, _TEXT):
        return "the text is null" if text is None else f"the text is of type {type(text).__name__}, not a string"
    try:
        _ = text.encode() if isinstance(text, str) else text.decode()
    except UnicodeError:
        return "the text holds half of a surrogate pair" if isinstance(text, str) else "not valid UTF-8"
    return None


class _Gather(beam.DoFn):
    def __init__(self, to_batch: Callable[..., Batch], size_of: Callable[[Any], int]) -> None:
        self._to_batch, self._size_of = to_batch, size_of

    def start_bundle(self) -> None:
        self._waiting: dict[Any, tuple[list[Any], list[int]]] = {}
        self._windows = self._pane = None
        self._size = 0

    def process(self, element: Any, placed: Any = beam.DoFn.WindowedValueParam) -> Any:
        if placed.windows != self._windows or placed.pane_info is not self._pane:  # hashing them each time is slow
            self._windows, self._pane = placed.windows, placed.pane_info
            self._lists = [self._waiting.setdefault((window, self._pane), ([], [])) for window in placed.windows]
        for elements, micros in self._lists:
            elements.append(element)
            micros.append(placed.timestamp_micros)
        self._size += (2 * len(element) if type(element) is str else self._size_of(element)) + _ROW_OVERHEAD
        return self.finish_bundle() if self._size >= BATCH_SIZE else None

    def finish_bundle(self) -> Iterator[WindowedValue]:
        waiting = self._waiting
        self.start_bundle()
        for (window, pane), (elements, micros) in waiting.items():
            yield WindowedValue(self._to_batch(elements, micros), Timestamp(micros=min(micros)), [window], pane)
