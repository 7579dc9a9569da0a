"""Finds the fields that the options name in a record, by their keys or by dotted paths such as `meta.lang`.

A real key that holds a dot comes first. A path goes on through lists, so `messages.content` reaches every message's
text.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from beam_tok.corpus.batch import Unreadable, no_field
from beam_tok.corpus.columns import as_json

_JSON_TYPES = {type(None): "null", bool: "a boolean", dict: "an object", bytes: "binary"}


class NotUnicode(Unreadable):
    """A value holds a surrogate. That comes from half of an escaped pair, or stands for a byte that is not text."""

    def __init__(self) -> None:
        super().__init__("a \\u escape is half of a surrogate pair")


def first_key(path: str, keys: Collection[str]) -> str | None:
    """The longest of the keys with which the path begins.

    >>> first_key("a.b.c", ["a", "a.b", "a.bc"])
    'a.b'
    """
    while path not in keys:
        path, dot, _ = path.rpartition(".")
        if not dot:
            return None
    return path


def after(key: str, path: str) -> str | None:
    """The rest of a path that begins with this key. It is None if the path ends there."""
    return None if path == key else path[len(key) + 1 :]


def values_at(value: Any, path: str | None) -> Iterator[Any]:
    """Every value that the path reaches. The items of a list are given one by one."""
    if isinstance(value, list):
        for item in value:
            yield from values_at(item, path)
    elif path is None:
        yield value
    elif isinstance(value, dict) and (key := first_key(path, value)) is not None:
        yield from values_at(value[key], after(key, path))


def value_at(value: Any, path: str | None) -> Any:
    """The value at a path, or else LookupError. If the path goes through a list, its values are joined as lines."""
    if path is None:
        return value
    if isinstance(value, list):
        lines = [as_json(item) for item in values_at(value, path) if item is not None]
        return "\n".join(lines) if lines else None
    if not isinstance(value, dict) or (key := first_key(path, value)) is None:
        raise LookupError(path)
    return value_at(value[key], after(key, path))


def paths_in(value: Any, prefix: str = "") -> Iterator[str]:
    """The dotted paths in a record, for a message. Only the first item of each list is looked at."""
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        yield from paths_in(value[0], prefix)
    elif isinstance(value, dict) and value:
        for key, member in value.items():
            yield from paths_in(member, f"{prefix}{key}.")
    elif prefix:
        yield prefix[:-1]


class FieldPicker:
    """Takes a batch's columns from each record."""

    def __init__(self, text_paths: dict[str, str | None], other_paths: dict[str, str | None]) -> None:
        """The keys of `text_paths` are the text fields as the user named them. The other keys are columns."""
        self._text_paths, self._other_paths = text_paths, other_paths
        self.text_fields: set[str] = set()  # These have been found in some record.

    @staticmethod
    def of(text_fields: Iterable[str], id_field: str, kept: Iterable[str]) -> FieldPicker:
        others: dict[str, str | None] = {name: name for name in kept if name != "text"}
        return FieldPicker({name: name for name in text_fields}, {"id": id_field} | others)

    def pick(self, record: Any) -> dict[str, Any]:
        """The record's value for `text`, and for each other column that it has. Raises Unreadable."""
        values = {"text": self._text_of(record)}
        for column, path in self._other_paths.items():
            try:  # noqa: SIM105
                values[column] = value_at(record, path)
            except LookupError:
                pass
        return values

    def _text_of(self, record: Any) -> str:
        lines, null = [], None
        for name, path in self._text_paths.items():
            for value in values_at(record, path):
                self.text_fields.add(name)
                if isinstance(value, str):
                    lines.append(value)
                elif value is None:  # For example, a chat message that only calls a tool has no content.
                    null = name
                else:
                    raise Unreadable(f"field {name!r} is {_JSON_TYPES.get(type(value), 'a number')}, not a string")
        if not lines:
            found = list(paths_in(record))
            name = null or next(iter(self._text_paths))
            if null or name in found:
                raise Unreadable(f"field {name!r} is {'null' if null else 'an empty list'}, not a string")
            raise Unreadable(no_field(name, found))
        return "\n".join(lines)


def require_unicode(values: dict[str, Any]) -> dict[str, Any]:
    try:
        for value in values.values():
            (value if type(value) is str else as_json(value)).encode()
    except UnicodeEncodeError:
        raise NotUnicode from None
    return values
