"""Parses the regular expressions with which tokenizers split text into words.

Only the syntax that such splits use is accepted, so that nothing is read differently from Oniguruma, the engine behind
the `tokenizers` library. Any other syntax raises `Unsupported`.
"""

import re
from typing import NamedTuple

import numpy as np

from beam_tok.text.categories import in_category
from beam_tok.text.utf8 import CODE_POINTS

_WHITESPACE = [*range(9, 14), 0x20, 0x85, 0xA0, 0x1680, *range(0x2000, 0x200B), 0x2028, 0x2029, 0x202F, 0x205F, 0x3000]
_ESCAPES = {"r": "\r", "n": "\n", "t": "\t", "f": "\f", "v": "\v"}
_OTHER_CASES = {"s": "\u017f", "k": "\u212a"}  # These are the long s and the Kelvin sign.
_LIGATURES = re.compile("ss|st|ff|fi|fl", re.IGNORECASE)  # Where case is ignored, each also matches one character.
_QUANTIFIER = re.compile(r"[?*+]|\{(\d{1,2})(,(\d{0,2}))?}")
_CODE_ESCAPE = re.compile(r"\\(?:x\{([0-9a-fA-F]{1,6})}|x([0-7][0-9a-fA-F])|u([0-9a-fA-F]{4}))")
_CATEGORY = re.compile(r"\\([pP])\{([LMNPSZ][a-z]?)}")


class Unsupported(ValueError):
    """Our own engine does not fully understand something in a tokenizer."""


class OneOf(NamedTuple):
    """One character from a set, which is given by its number in `Expression.sets`."""

    members: int


class Ahead(NamedTuple):
    """Uses no character. It holds if the next character is in the set, or with `at_end` if the text ends here."""

    members: int
    at_end: bool


class Repeat(NamedTuple):
    body: Node
    least: int
    most: int | None


class Choice(NamedTuple):
    """Each option is a sequence of nodes. The first option that matches wins."""

    options: tuple[tuple[Node, ...], ...]


Node = OneOf | Ahead | Repeat | Choice


class Expression(NamedTuple):
    root: Node
    sets: list[np.ndarray]  # Each has a boolean for every code point.


def parse_expression(pattern: str) -> Expression:
    parser = _Parser(pattern)
    root = parser.choice(ignore_case=False)
    if parser.at < len(pattern):
        raise parser.unsupported()
    return Expression(root, parser.sets)


class _Parser:
    def __init__(self, pattern: str) -> None:
        self.pattern, self.at = pattern, 0
        self.sets: list[np.ndarray] = []

    def unsupported(self) -> Unsupported:
        return Unsupported(f"its split uses syntax that we do not run, at {self.pattern[self.at : self.at + 12]!r}")

    def choice(self, *, ignore_case: bool) -> Choice:
        options: list[list[Node]] = [[]]
        while self.at < len(self.pattern) and self.pattern[self.at] != ")":
            if self._take("|"):
                options.append([])
            else:
                options[-1].append(self._repeated(self._atom(ignore_case)))
        return Choice(tuple(map(tuple, options)))

    def _repeated(self, body: Node) -> Node:
        if not (match := self._match(_QUANTIFIER)):
            return body
        if match[1] is None:
            return Repeat(body, int(match[0] == "+"), 1 if match[0] == "?" else None)
        return Repeat(body, int(match[1]), int(match[3]) if match[3] else None if match[2] else int(match[1]))

    def _atom(self, ignore_case: bool) -> Node:
        for opening, is_negated in (("(?!", True), ("(?=", False)):
            if self._take(opening):
                members = self._set(ignore_case)
                self._expect(")")
                return Ahead(self._number(members ^ is_negated), at_end=is_negated)
        if self._take("$"):  # In Oniguruma this is the end of any line.
            return Ahead(self._number(_set_of("\n")), at_end=True)
        if self.pattern[self.at] != "(":
            return OneOf(self._number(self._set(ignore_case)))
        start = self.at
        ignore_case |= self._take("(?i:")
        if self.at == start and not self._take("(?:"):
            self._expect("(")
        group = self.choice(ignore_case=ignore_case)
        self._expect(")")
        if ignore_case and _LIGATURES.search(re.sub(r"\[[^]]*]", "-", self.pattern[start : self.at])):
            raise self.unsupported()
        return group

    def _set(self, ignore_case: bool) -> np.ndarray:
        if self._take("["):
            is_negated, members = self._take("^"), np.zeros(CODE_POINTS, np.bool_)
            while True:
                self._add_item(members)
                if self._take("]"):
                    break
            members ^= is_negated
        elif self.pattern[self.at : self.at + 1] in "^.?*+{}()|$":  # This also catches lazy and possessive quantifiers.
            raise self.unsupported()
        elif (members := self._named_set()) is None:  # type: ignore[assignment]
            members = _set_of(self._char())
        if ignore_case:
            if members[0x80:].any():
                raise self.unsupported()
            chars = "".join(map(chr, np.flatnonzero(members))).lower()
            members = _set_of(chars + chars.upper() + "".join(_OTHER_CASES.get(char, "") for char in chars))
        return members

    def _add_item(self, members: np.ndarray) -> None:
        if self.pattern.startswith(("[", "]", "&&"), self.at):
            raise self.unsupported()
        if (named := self._named_set()) is not None:
            members |= named
            return
        first = last = self._char()
        if not self.pattern.startswith("-]", self.at) and self._take("-"):
            last = self._char()
        if last < first:
            raise self.unsupported()
        members[ord(first) : ord(last) + 1] = True

    def _named_set(self) -> np.ndarray | None:
        if match := self._match(_CATEGORY):
            if not (members := in_category(match[2])).any():
                raise self.unsupported()
            return members ^ (match[1] == "P")
        for name, is_negated in ((r"\s", False), (r"\S", True)):
            if self._take(name):
                return _set_of("".join(map(chr, _WHITESPACE))) ^ is_negated
        return in_category("Nd") if self._take(r"\d") else None

    def _char(self) -> str:
        if (match := self._match(_CODE_ESCAPE)) and (code := int(match[match.lastindex or 0], 16)) < CODE_POINTS:
            return chr(code)
        is_escaped, char = self._take("\\"), self.pattern[self.at : self.at + 1]
        if match or not char or (is_escaped and char.isalnum() and char not in _ESCAPES):
            raise self.unsupported()
        self.at += 1
        return _ESCAPES.get(char, char) if is_escaped else char

    def _number(self, members: np.ndarray) -> int:
        for number, known in enumerate(self.sets):
            if np.array_equal(known, members):
                return number
        self.sets.append(members)
        return len(self.sets) - 1

    def _take(self, text: str) -> bool:
        is_next = self.pattern.startswith(text, self.at)
        self.at += len(text) * is_next
        return is_next

    def _expect(self, text: str) -> None:
        if not self._take(text):
            raise self.unsupported()

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.pattern, self.at):
            self.at = match.end()
        return match


def _set_of(chars: str) -> np.ndarray:
    members = np.zeros(CODE_POINTS, np.bool_)
    members[list(map(ord, chars))] = True
    return members
