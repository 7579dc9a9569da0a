"""Our word split as a regular expression, which is how `tokenizer.json` gives it to other libraries.

Every character set is spelled out as ranges, so that no library's Unicode version can change an id,
and our own scanner reads its classes back from them.
"""

import re
from functools import cache

from beam_tok.text.properties import Properties, Ranges, as_first_released, current_properties
from beam_tok.text.rules import MAX_CLUSTERS, MAX_DIGITS

_CONJUNCT = "[<linker>][<conjunct_extend>]*[<conjunct_consonant>]"
_CORES = (
    "[<thai_lead>]?[<thai_consonant>][<thai_follower>]*",
    "[<hangul_l>]*(?:[<hangul_v>]+|[<hangul_lv>][<hangul_v>]*|[<hangul_lvt>])[<hangul_t>]*",
    "[<hangul_l>]+",
    "[<hangul_t>]+",
    "[<flag_half>]{2}",
    "[<pictograph>](?:[<extend>]*[<joiner>][<pictograph>])*",
    _CONJUNCT,
    "[^<control>]",
)
_TAIL = f"(?:(?=[<extend>]){_CONJUNCT}|[<extend>]|[<spacing_mark>]|[<joiner>])*"
_CLUSTER = f"(?>[<cr>][<lf>]|[<control>]|[<prepend>]*(?:{'|'.join(_CORES)}){_TAIL})"
_WORDS = (
    f"(?:(?=[<letter>]){_CLUSTER}){{1,{MAX_CLUSTERS}}}",
    f"(?:(?=[<digit>]){_CLUSTER}){{1,{MAX_DIGITS}}}",
    f"(?=[<flag_half>]){_CLUSTER}",
    f"(?:(?=[^<letter><digit><flag_half><whitespace>]){_CLUSTER}){{1,{MAX_CLUSTERS}}}",
    f"(?:(?=[<whitespace>])(?![<space>][^<whitespace>]){_CLUSTER}){{1,{MAX_CLUSTERS}}}",
)
_TEMPLATE = f"[<space>]?(?:{'|'.join(_WORDS)})"
_PLACEHOLDER = re.compile(r"<(\w+)>")
_RANGE = re.compile(r"(\\x[0-9a-f]{2}|[^\x00-\x7f])(?:-(\\x[0-9a-f]{2}|[^\x00-\x7f]))?")


# This is Qwen 3.5's split. It keeps marks with their letters, and llama.cpp has it built in under the name qwen35.
BYTE_LEVEL_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@cache
def is_our_pattern(pattern: str) -> bool:
    """Whether this is the split of our default model, in the version of any release."""
    try:
        return bool(read_pattern(pattern))
    except ValueError:
        return False


def newest_of(patterns: set[str]) -> str | None:
    """The split to use for words that were counted with these splits, or None if they cannot be summed.

    The first release's split differs only around Lao, Burmese and zero-width spaces, so its counts can still be used.
    """
    for pattern in patterns:
        if len(patterns) == 1 or (
            is_our_pattern(pattern) and patterns == {pattern, write_pattern(as_first_released(read_pattern(pattern)))}
        ):
            return pattern
    return None


@cache
def current_pattern() -> str:
    return write_pattern(current_properties())


def write_pattern(properties: Properties) -> str:
    spelled = {name: spell_ranges(ranges) for name, ranges in properties.items()}
    return _PLACEHOLDER.sub(lambda match: spelled[match[1]], _TEMPLATE)


@cache
def read_pattern(pattern: str) -> Properties:
    """The inverse of `write_pattern`. Raises ValueError for any other expression."""
    sets = re.compile(r"\[\^?([^]]*)]")
    bodies = dict(zip(sets.findall(_TEMPLATE), sets.findall(pattern), strict=False))
    properties = {
        match[1]: _read_ranges(body) for key, body in bodies.items() if (match := _PLACEHOLDER.fullmatch(key))
    }
    if set(properties) != set(_PLACEHOLDER.findall(_TEMPLATE)) or write_pattern(properties) != pattern:
        raise ValueError("its word split is not beam_tok's")
    return properties


def spell_ranges(ranges: Ranges) -> str:
    # No escape for code points beyond U+FFFF works in every engine, so only ASCII is escaped.
    def spell(code: int) -> str:
        return f"\\x{code:02x}" if code < 0x80 else chr(code)

    return "".join(spell(first) + (f"-{spell(end - 1)}" if end - first > 1 else "") for first, end in ranges)


def _read_ranges(body: str) -> Ranges:
    def read(char: str) -> int:
        return int(char[2:], 16) if len(char) > 1 else ord(char)

    return tuple((read(first), read(last or first) + 1) for first, last in _RANGE.findall(body))
