"""Finds where each character of a normalised text came from in the original."""

from collections.abc import Iterator

import unicodedata2


def original_spans(original: str, normalised: str, form: str) -> tuple[list[int], list[int]]:
    """For each character of `normalised`, where it starts and where it ends in `original`.

    Characters that normalisation has changed together all get the span of what they were made from.

    >>> original_spans("a\u1100\u1161b", "a가b", "nfc")
    ([0, 1, 3], [1, 3, 4])
    """
    starts: list[int] = []
    ends: list[int] = []
    for start, end in _independent_pieces(original, form.upper()):
        piece = original[start:end]
        if normalised.startswith(piece, len(starts)):
            starts += range(start, end)
            ends += range(start + 1, end + 1)
        else:
            length = len(unicodedata2.normalize(form.upper(), piece))
            starts += [start] * length
            ends += [end] * length
    # An added token is never normalised together with a mark that follows it, so the lengths can differ a little.
    padding = [len(original)] * (len(normalised) - len(starts))
    return (starts + padding)[: len(normalised)], (ends + padding)[: len(normalised)]


def _independent_pieces(text: str, form: str) -> Iterator[tuple[int, int]]:
    """Cut the text before each character that is no mark, unless it composes with the piece before it."""
    start = 0
    for at in range(1, len(text)):
        if text[at] >= "\u0300":  # No character before the first combining mark joins the one before it.
            own = unicodedata2.normalize(form, text[at])
            if unicodedata2.combining(unicodedata2.normalize("NFD", own)[0]):
                continue
            if unicodedata2.normalize(form, text[start : at + 1]) != unicodedata2.normalize(form, text[start:at]) + own:
                continue
        yield start, at
        start = at
    yield start, len(text)
