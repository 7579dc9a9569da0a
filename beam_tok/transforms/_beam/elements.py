"""Reads fields from a user's own elements, which may be dicts, named tuples, rows or other objects."""

import contextlib
from collections.abc import Mapping
from operator import attrgetter, itemgetter
from types import UnionType
from typing import Any, Union

import apache_beam as beam
import pyarrow as pa
from apache_beam.typehints import arrow_type_compatibility, schemas
from apache_beam.utils.timestamp import Timestamp

from beam_tok.corpus.columns import storable, to_column, type_of
from beam_tok.errors import BeamTokError
from beam_tok.transforms._beam.lineage import Fields

_PLAIN_TYPES = {str, int, float, bool, list, type(None)}


def row_name(column: str) -> str:
    """A Beam row's field cannot hold a dot, so the column `meta.lang` is shown as `meta_lang`."""
    return column.replace(".", "_")


def fields_of(rows: beam.PCollection) -> Fields:
    try:
        fields = dict(schemas.named_fields_from_element_type(rows.element_type))
    except TypeError, ValueError:
        return {}  # The collection has no schema.
    for name, hint in getattr(rows.element_type, "__annotations__", {}).items():
        if isinstance(hint, UnionType):  # Beam reads `int | None` as Any, but it understands `Union[int, None]`.
            fields[name] = Union[hint.__args__]  # noqa: UP007
    return fields


def arrow_types(fields: Fields) -> dict[str, pa.DataType | None]:
    """Each field's Arrow type. It is None if the schema does not give one, and it must be inferred from the values."""
    types: dict[str, pa.DataType | None] = {}
    for name, kind in fields.items():
        try:
            schema = schemas.named_fields_to_schema([(name, kind)])
            types[name] = arrow_type_compatibility.arrow_schema_from_beam_schema(schema).types[0]
        except TypeError, ValueError, NotImplementedError:
            types[name] = None
    return types


def kept_columns(elements: list[Any], types: Mapping[str, pa.DataType | None]) -> dict[str, pa.Array]:
    columns = {}
    for name, kind in types.items():
        values = values_of(elements, name)
        if not set(map(type, values)) <= _PLAIN_TYPES:
            values = list(map(_plain, values))
        columns[name] = to_column(values, kind or storable(type_of(values)))
    return columns


def values_of(elements: list[Any], name: str) -> list[Any]:
    """Like `value_of` for each element, but with no Python call for each, as long as they are alike."""
    if elements and "." not in name:
        with contextlib.suppress(LookupError, AttributeError, TypeError):
            kinds = set(map(type, elements))
            if kinds == {dict} or not any(issubclass(kind, dict) for kind in kinds):
                return list(map(itemgetter(name) if dict in kinds else attrgetter(name), elements))
    return [value_of(element, name) for element in elements]


def as_dict(element: Any) -> dict[str, Any]:
    if isinstance(element, dict):
        return element
    if type(element) is beam.Row:
        return element.__dict__
    return element._asdict() if hasattr(element, "_asdict") else getattr(element, "__dict__", {})


def value_of(element: Any, name: str) -> Any:
    try:
        return element[name] if isinstance(element, dict) else getattr(element, name)
    except KeyError, AttributeError:
        if row_name(name) in as_dict(element):
            return as_dict(element)[row_name(name)]
        found = f"the fields {', '.join(as_dict(element))}" if as_dict(element) else f"type {type(element).__name__}"
        raise BeamTokError(f"expected elements with a field {name!r}, but found one with {found}") from None


def column_of(elements: list[Any], name: str) -> list[Any]:
    """Each element's value of an optional field, with None where the field is missing."""
    return [element.get(name) if isinstance(element, dict) else getattr(element, name, None) for element in elements]


def _plain(value: Any) -> Any:
    """Convert Beam's timestamps and rows to values that Arrow understands."""
    if isinstance(value, Timestamp):
        return value.to_utc_datetime(has_tz=True)
    return {name: _plain(item) for name, item in value._asdict().items()} if hasattr(value, "_asdict") else value
