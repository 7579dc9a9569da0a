"""Parses a JSON document as a stream of ijson's events, such as ("map_key", "text") and ("string", "hello")."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
from typing import Any, TextIO

import ijson

from beam_tok.corpus.batch import too_large
from beam_tok.corpus.columns import Spelled
from beam_tok.corpus.formats.parsing import largest_held
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions

Event = tuple[str, Any]
_MOST_OUTLINED = 200
_STEP = 1 << 18
# ijson would change half of a surrogate pair to "?", and would give the whole file up for one bad byte. So both are
# hidden from it behind this mark, which is made of code points that Unicode reserves for a program's own use.
_MARK = "\ufdd0\ufdef\ufdd1\ufdee"
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(r"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE)
_SURROGATE = re.compile("[\ud800-\udfff]")


class Events:
    """An iterable of one document's events. A string that is not valid Unicode holds a surrogate."""

    def __init__(self, text: TextIO, options: ReadOptions) -> None:
        self.largest = largest_held(options)
        self.read = 0  # This many characters have been read.
        self.has_bad_bytes = False
        self._events = chain.from_iterable(self._in_groups(text))

    def __iter__(self) -> Iterator[Event]:
        return self._events

    def build(self, event: str, value: Any) -> Any:
        """Read the rest of the value that starts with this event."""
        if event == "start_map":
            start, members = self.read, {}
            for event, key in self._events:
                if event == "end_map":
                    break
                members[key] = self.build(*next(self._events))
                self.require_within_limit(self.read - start)
            return members
        if event == "start_array":
            start, items = self.read, []
            for event, item in self._events:
                if event == "end_array":
                    break
                items.append(self.build(event, item))
                self.require_within_limit(self.read - start)
            return items
        return Spelled(str(value)) if type(value) is Decimal else value

    def skip(self, *, outline: bool) -> list[str]:
        """Pass over the rest of the object or list that has just been opened.

        With `outline`, return the dotted paths of its first values.
        """
        keys, paths = [""], []  # There is a key for each open object or list. A list's is empty.
        for event, value in self._events:
            if event[0] == "e":
                if len(keys) == 1:
                    break
                keys.pop()
            elif event == "start_map" or event == "start_array":
                keys.append("")
            elif outline and event == "map_key":
                keys[-1] = value
            elif outline:
                paths.append(".".join(filter(None, keys)))
                outline = len(paths) < _MOST_OUTLINED
        return list(filter(None, paths))

    def require_within_limit(self, size: int) -> None:
        if size > self.largest:
            raise BeamTokError(f"one of its values is far {too_large(self.largest)}")

    def _in_groups(self, text: TextIO) -> Iterator[list[Event]]:
        found = ijson.sendable_list()
        parser = ijson.basic_parse_coro(found, multiple_values=True)
        rest, unfinished, has_marks, is_read = "", 0, False, False
        try:
            # The parser starts a long string afresh with each block, so the blocks grow until the string has ended.
            while (block := text.read(max(_STEP, unfinished))) or rest:
                self.read += len(block)
                # No escape goes on past a quotation mark or a comma, so a block can end after either.
                whole = rest + block
                end = max(whole.rfind('"'), whole.rfind(",")) + 1 if block else len(whole)
                data, rest = self._marked(whole[:end]), whole[end:]
                has_marks = has_marks or _MARK.encode() in data
                if data:
                    parser.send(data)
                unfinished = 0 if found else unfinished + len(block)
                self.require_within_limit(unfinished)
                yield [(event, _unmarked(value)) for event, value in found] if has_marks else found
                found.clear()
            is_read = True
            parser.send(b" null")  # The parser would take a string that is cut short for the end of the file.
            parser.close()
            yield found[:-1]
            if found[-1:] != [("null", None)]:
                raise ijson.JSONError("premature EOF")
        except ijson.JSONError as error:
            cause = error.args[0].decode("utf-8", "replace") if isinstance(error.args[0], bytes) else str(error)
            cause = " ".join(" ".join(cause.splitlines()[:2]).split()) if not is_read else "it is cut short"
            raise BeamTokError(f"it is broken JSON, within its first {self.read:,} characters: {cause}") from None

    def _marked(self, text: str) -> bytes:
        if _SURROGATE_ESCAPE.search(text):
            text = _ESCAPE.sub(lambda escape: _MARK if escape[1] else escape[0], text)
        try:
            return text.encode()
        except UnicodeEncodeError:
            self.has_bad_bytes = True
            return _SURROGATE.sub(_MARK, text).encode()


def _unmarked(value: Any) -> Any:
    return value.replace(_MARK, "\ud800") if type(value) is str else value
