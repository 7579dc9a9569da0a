"""The Unicode properties that decide where clusters and words end, as code point ranges."""

from functools import cache

import numpy as np

from beam_tok.text.utf8 import CODE_POINTS

Ranges = tuple[tuple[int, int], ...]  # Each range is its first code point, and one past its last.
Properties = dict[str, Ranges]

_IN_USE = ((0, 0x40000), (0xE0000, 0xE1000))  # Other code points are unassigned or private.
# Unicode lets each of these vowel signs and tone marks start a grapheme. In a cluster, they stay with their consonant.
_BURMESE_SIGNS = "\u102b\u102c\u1038\u1062-\u1064\u1067-\u106d\u1083\u1087-\u108c\u108f\u109a-\u109c\uaa7b\uaa7d"
_DEFINITIONS = {
    "control": r"\p{GCB=Control}\r\n",
    "prepend": r"\p{GCB=Prepend}",
    "extend": r"\p{GCB=Extend}",
    "spacing_mark": r"\p{GCB=SpacingMark}" + _BURMESE_SIGNS,
    "hangul_l": r"\p{GCB=L}",
    "hangul_v": r"\p{GCB=V}",
    "hangul_t": r"\p{GCB=T}",
    "hangul_lv": r"\p{GCB=LV}",
    "hangul_lvt": r"\p{GCB=LVT}",
    "flag_half": r"\p{GCB=Regional_Indicator}",
    "pictograph": r"\p{Extended_Pictographic}",
    "linker": r"\p{InCB=Linker}",
    "conjunct_extend": r"\p{InCB=Extend}",
    "conjunct_consonant": r"\p{InCB=Consonant}",
    "joiner": "\u200d",
    "cr": r"\r",
    "lf": r"\n",
    # Lao is written as Thai is, so these three sets hold the letters of both scripts.
    "thai_lead": "\u0e40-\u0e44\u0ec0-\u0ec4",
    "thai_consonant": "\u0e01-\u0e2e\u0e81-\u0eae\u0edc-\u0edf",
    "thai_follower": "\u0e30-\u0e3a\u0e45\u0e47-\u0e4e\u0eb0-\u0ebd\u0ec8-\u0ece",
    "letter": r"\p{L}\p{M}",
    "digit": r"\p{N}",
    "whitespace": r"\p{White_Space}\u200b",
    "space": " \u200b",  # These lead a word. Lao, Khmer and Burmese often put a zero-width space between words.
}


@cache
def current_properties() -> Properties:
    """The properties by the installed `regex`. A trained tokenizer carries its own."""
    return {name: find_ranges(members) for name, members in _DEFINITIONS.items()}


def for_graphemes(properties: Properties) -> Properties:
    """The properties as Unicode has them, without the Burmese signs that we add to the spacing marks."""
    return properties | {"spacing_mark": _without(properties["spacing_mark"], _BURMESE_SIGNS)}


def as_first_released(properties: Properties) -> Properties:
    """The properties as release 0.1 had them, before the rules for Lao, Burmese and the zero-width space."""
    changed = ("thai_lead", "thai_consonant", "thai_follower", "whitespace", "space")
    return for_graphemes(properties) | {name: _without(properties[name], "\u0e80-\u0eff\u200b") for name in changed}


def ranges_of(codes: set[int]) -> Ranges:
    """
    >>> ranges_of({1, 2, 5})
    ((1, 3), (5, 6))
    """
    return tuple(zip(sorted(codes - {c + 1 for c in codes}), sorted({c + 1 for c in codes} - codes), strict=True))


def _without(ranges: Ranges, members: str) -> Ranges:
    is_in = np.zeros(CODE_POINTS + 1, np.int8)
    for spans, value in ((ranges, 1), (find_ranges(members), 0)):
        for first, end in spans:
            is_in[first:end] = value
    return tuple((first, end) for first, end in np.flatnonzero(np.diff(is_in, prepend=0)).reshape(-1, 2).tolist())


def find_ranges(members: str) -> Ranges:
    """The code points in a character set of the `regex` library.

    >>> find_ranges("a-cx")
    ((97, 100), (120, 121))
    """
    import regex

    runs = regex.compile(f"[{members}]+")
    return tuple(match.span() for span in _IN_USE for match in runs.finditer(_every_character(), *span))


def classify(properties: Properties) -> tuple[np.ndarray, list[frozenset[str]]]:
    """Put code points with equal properties into one class. Return each one's class, and each class's properties."""
    toggles = np.zeros(CODE_POINTS + 1, np.int32)
    for bit, ranges in enumerate(properties.values()):
        np.bitwise_xor.at(toggles, np.ravel(ranges), 1 << bit)
    edges = np.concatenate(([0], np.flatnonzero(toggles[1:-1]) + 1))
    masks, classes = np.unique(np.bitwise_xor.accumulate(toggles[edges]), return_inverse=True)
    names = [frozenset(name for bit, name in enumerate(properties) if mask >> bit & 1) for mask in masks]
    return np.repeat(classes.astype(np.uint8), np.diff(edges, append=CODE_POINTS)), names


@cache
def _every_character() -> str:
    # NumPy turns the code points into a string as they are. A codec would be slow, with an error for each surrogate.
    return np.arange(_IN_USE[-1][1], dtype=np.uint32).view(f"U{_IN_USE[-1][1]}").item()
