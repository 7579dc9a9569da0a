"""Gives each kept column one Arrow type, though files and rows may disagree about it.

Where no type holds all of a column's values unchanged, the column is stored as JSON text. So is an irregular column,
whose values are nested very deeply or have very many different keys.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

Types = dict[str, pa.DataType]
# A path lists the keys that lead to a value inside a column. The key "" stands for the items of a list.
Path = tuple[str, ...]
_MOST_PATHS = 256
_DEEPEST = 16
_LARGEST_EXACT_FLOAT = 2**53


class Survey(NamedTuple):
    """The types that were found in the kept columns of some records."""

    types: Types
    long_integers: frozenset[Path] = frozenset()  # These paths hold integers that a float would round.


class Spelled(float):
    """A JSON number that remembers how it was written, because 2301.10 and 2301.1 are different record ids."""

    def __init__(self, digits: str) -> None:
        self.digits = digits


def to_array(values: list[Any]) -> pa.Array | None:
    """The values in the type that Arrow infers for them, or None if they must be JSON text."""
    # This check comes first, because Arrow would take quadratic time over records that each have a new key.
    kinds: dict[Path, set[type]] = {}
    level: dict[Path, list[Any]] = {(): values}
    while level:
        deeper: dict[Path, list[Any]] = {}
        for path, members in level.items():
            kinds[path] = set(map(type, members))
            for member in members if kinds[path] - {str, int, float, bool, type(None)} else ():
                if isinstance(member, dict):
                    for key, value in member.items():
                        deeper.setdefault((*path, key), []).append(value)
                elif isinstance(member, list | tuple):
                    deeper.setdefault((*path, ""), []).extend(member)
                if len(kinds) + len(deeper) > _MOST_PATHS or len(path) > _DEEPEST:
                    return None
        level = deeper
    if any(bool in found and found & {float, Spelled} for found in kinds.values()):  # Arrow would take true for 1.0.
        return None
    try:
        return pa.array(values)
    except pa.ArrowException, OverflowError:
        return None


def type_of(values: list[Any]) -> pa.DataType:
    return pa.string() if (array := to_array(values)) is None else array.type


def survey_column(name: str, column: pa.Array | None) -> Survey:
    """Survey one column. Pass None as `column` if its values must be stored as JSON text."""
    if column is None:
        return Survey({name: pa.string()})
    return Survey({name: plain(column.type)}, frozenset(_long_integers(column, (name,))))


def merge_surveys(surveys: Iterable[Survey]) -> Survey:
    surveys = list(surveys)
    long_integers = frozenset[Path]().union(*(survey.long_integers for survey in surveys))
    types = common_types(survey.types for survey in surveys)
    for name, kind in types.items():
        paths = dict(_paths_in(kind, (name,)))
        is_irregular = len(paths) > _MOST_PATHS or max(map(len, paths)) > _DEEPEST + 1
        if is_irregular or any(pa.types.is_floating(paths[path]) for path in long_integers & paths.keys()):
            types[name] = pa.string()
    return Survey(types, long_integers)


def has_long_integer_type(kind: pa.DataType) -> bool:
    return any(own in (pa.int64(), pa.uint64()) for _, own in _paths_in(kind, ()))


def _paths_in(kind: pa.DataType, path: Path) -> Iterator[tuple[Path, pa.DataType]]:
    yield path, kind
    for field in map(kind.field, range(kind.num_fields)):
        yield from _paths_in(field.type, (*path, field.name if pa.types.is_struct(kind) else ""))


def _long_integers(column: pa.Array, path: Path) -> Iterator[Path]:
    if pa.types.is_struct(column.type):
        for field, values in zip(column.type, column.flatten(), strict=True):
            yield from _long_integers(values, (*path, field.name))
    elif pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        yield from _long_integers(column.flatten(), (*path, ""))
    elif pa.types.is_integer(column.type):
        extremes = pc.min_max(column).as_py().values()
        if any(abs(extreme or 0) > _LARGEST_EXACT_FLOAT for extreme in extremes):
            yield path


def fits(column: pa.Array, kind: pa.DataType) -> bool:
    """Whether a column can take this type with no value changed."""
    both = common_types([{"": column.type}, {"": kind}])
    return column.null_count == len(column) or both == common_types([{"": kind}])


def plain(kind: pa.DataType) -> pa.DataType:
    """The type without its storage details. For example, `large_string` and a dictionary of strings become `string`."""
    if pa.types.is_dictionary(kind):
        return plain(kind.value_type)
    return pa.string() if kind in (pa.large_string(), pa.string_view()) else kind


def common_types(found: Iterable[Types]) -> Types:
    """For each column, a type that holds all the types found. If there is none, it is `string`, for JSON text."""
    common: Types = {}
    for types in found:
        for name, kind in types.items():
            both = [pa.schema({name: kind}), pa.schema({name: common.get(name, kind)})]
            try:
                common[name] = _in_name_order(pa.unify_schemas(both, promote_options="permissive").types[0])
            except pa.ArrowException:
                common[name] = pa.string()
    return common


def storable(kind: pa.DataType) -> pa.DataType:
    """The type to store a column as.

    Parquet cannot store an empty struct, so that becomes JSON text. So does a column of nulls, because later files may
    put values of any type in it.
    """
    return pa.string() if kind == pa.null() or "struct<>" in str(kind) else kind


def to_column(values: list[Any], kind: pa.DataType) -> pa.Array:
    if kind == pa.string() and not set(map(type, values)) <= {str, type(None)}:
        values = [value if value is None or isinstance(value, str) else as_json(value) for value in values]
    return pa.array(values, kind)


def converted(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if kind != pa.string() or plain(column.type) == kind or pa.types.is_integer(column.type):
        return column.cast(kind)
    return to_column(column.to_pylist(), kind)


def as_json(value: Any) -> str:
    """The value as JSON text. A date or a UUID, which JSON lacks, is written as `str` writes it, and bytes as hex."""
    if isinstance(value, Spelled):
        return value.digits
    if isinstance(value, dict | list | tuple | int | float):
        return json.dumps(value, ensure_ascii=False, default=as_json)
    return value.hex() if isinstance(value, bytes) else str(value)


def _in_name_order(kind: pa.DataType) -> pa.DataType:
    """Sort the fields of structs by name, so that a type does not depend on which file was seen first."""
    if pa.types.is_struct(kind):
        return pa.struct(sorted((field.name, _in_name_order(field.type)) for field in kind))
    return pa.list_(_in_name_order(kind.value_type)) if pa.types.is_list(kind) else kind
