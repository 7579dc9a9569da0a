"""Changes a base's word split so that marks, such as Thai vowels and tone marks, stay with their letters.

The splits of GPT-2, Llama 3 and Qwen 2 end a word at every mark, and no merge can cross the end of a word.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from beam_tok.text.pattern import spell_ranges
from beam_tok.text.properties import find_ranges, ranges_of
from beam_tok.training.extension.splits import with_patterns

_LETTER = r"\p{L}"
_SET_OR_ESCAPE = re.compile(r"\[(?:\\.|[^]\\])*]|\\p\{L}|\\.")


def chars_of(scripts: Sequence[str]) -> set[int]:
    return _code_points("".join(rf"\p{{Script={script}}}" for script in scripts))


def marks_of(scripts: Sequence[str]) -> set[int]:
    """The marks of these scripts, or of all scripts if none is named. Marks that scripts share are left out."""
    marks = _code_points(r"\p{M}") - chars_of(["Inherited", "Common"])
    return marks & chars_of(scripts) if scripts else marks


def marks_near(marks: set[int], used: Iterable[str]) -> set[int]:
    """The marks of those scripts of which some mark is used. Unicode gives such a script a block of 128 code points."""
    blocks = {ord(char) // 128 for char in used if ord(char) in marks}
    return {mark for mark in marks if mark // 128 in blocks}


def keeping_marks(content: dict[str, Any], marks: set[int]) -> dict[str, Any]:
    """A tokenizer.json whose split counts these marks as letters. It is `content` itself if nothing needs to change."""
    spelled = spell_ranges(ranges_of(marks))
    return with_patterns(content, lambda pattern: _pattern_keeping(pattern, spelled)) if marks else content


def _pattern_keeping(pattern: str, marks: str) -> str:
    r"""
    >>> _pattern_keeping(r"\p{L}+|[^\s\p{L}]+", "x-z")
    '[\\p{L}x-z]+|[^\\s\\p{L}x-z]+'
    """

    def widen(match: re.Match[str]) -> str:
        return f"[{_LETTER}{marks}]" if match[0] == _LETTER else match[0].replace(_LETTER, _LETTER + marks)

    return pattern if r"\p{M}" in pattern else _SET_OR_ESCAPE.sub(widen, pattern)


def _code_points(members: str) -> set[int]:
    return {code for span in find_ranges(members) for code in range(*span)}
