"""Segmentation of one string, with offsets."""

from itertools import accumulate

from beam_tok.errors import require_choice
from beam_tok.options import UNITS
from beam_tok.text.pattern import current_pattern
from beam_tok.text.scanner_tables import scanner_for
from beam_tok.text.texts import Texts
from beam_tok.text.utf8 import count_chars


def segment(text: str, unit: str = "cluster") -> list[tuple[str, int, int]]:
    """Split `text`, as it is, into (piece, start, end) with offsets in code points.

    >>> segment("มี วา")
    [('มี', 0, 2), (' ', 2, 3), ('วา', 3, 5)]
    """
    require_choice("unit", unit, UNITS)
    pieces, _ = scanner_for(unit, current_pattern()).split(Texts.from_string(text))
    ends = list(accumulate(count_chars(pieces).tolist()))
    return [(text[start:end], start, end) for start, end in zip([0, *ends], ends, strict=False)]
