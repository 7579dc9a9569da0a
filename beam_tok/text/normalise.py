"""Unicode normalisation. A quick check finds the few stretches that may change, and only those are normalised."""

from functools import cache
from itertools import groupby

import numpy as np
import unicodedata2

from beam_tok.jit.intrinsics import bytes_at_least, bytes_equal, copy_bytes, i64, ix, lowest_bit
from beam_tok.jit.kernels import inlined, kernel
from beam_tok.text.properties import find_ranges
from beam_tok.text.texts import PADDING, Spans, Texts, check_size
from beam_tok.text.utf8 import BLOCK, CODE_POINTS, char_length, code_point, multibyte_starts

UNICODE_VERSION: str = unicodedata2.unidata_version

_MAY_CHANGE = 255  # This marks a character that normalisation may change. A real combining class is at most 254.
_LONG_STRETCH = 256


def normalise(texts: Texts, form: str) -> Texts:
    """Each text in `form`: "nfc", "nfkc" or "none"."""
    if form == "none":
        return texts
    edges = np.empty(texts.size + 2, np.uint32)
    found = find_suspects(texts, combining_classes(form), edges)
    if not found:
        return texts
    suspects = Spans(texts.data, edges[0:found:2].copy(), edges[1:found:2].copy())
    return _replace(texts, suspects, _normalise_stretches(suspects.gather(), form.upper()))


def _normalise_stretches(stretches: Texts, form: str) -> Spans:
    # The stretches are joined with NULs, so that one library call normalises them all. That is safe, because no stretch
    # holds a NUL and nothing combines with one.
    separators = stretches.offsets[1:].astype(np.int64)
    joined = np.insert(stretches.data[: stretches.size], separators, 0).tobytes().decode()
    if np.diff(stretches.offsets).max() > _LONG_STRETCH:
        parts = joined.split("\0")
        joined = "\0".join(_sort_marks(part, form) if len(part) > 30 else part for part in parts)
    data = np.frombuffer(unicodedata2.normalize(form, joined).encode(), np.uint8)
    ends = np.flatnonzero(data == 0)
    return Spans(data, np.concatenate(([0], ends[:-1] + 1)), ends)


def _sort_marks(stretch: str, form: str) -> str:
    """Decompose and order the marks here, because the library's own sort is quadratic."""
    pieces = {ord(char): unicodedata2.normalize(form.replace("C", "D"), char) for char in set(stretch)}
    runs = groupby(stretch.translate(pieces), lambda char: unicodedata2.combining(char) > 0)
    return "".join("".join(sorted(run, key=unicodedata2.combining)) for _, run in runs)


def _replace(texts: Texts, old: Spans, new: Spans) -> Texts:
    growth = np.concatenate(([0], np.cumsum((new.ends - new.starts) - (old.ends - old.starts))))
    offsets = texts.offsets + growth[np.searchsorted(old.ends, texts.offsets, side="right")]
    data = np.empty(check_size(int(offsets[-1])) + PADDING, np.uint8)
    _splice(old, new, texts.size, data)
    return Texts(data, offsets.astype(np.uint32))


@kernel
def _splice(old: Spans, new: Spans, size: int, target: np.ndarray) -> None:
    read = written = 0
    for span in range(len(old.starts)):
        kept, added = old.starts[span] - read, new.ends[span] - new.starts[span]
        copy_bytes(target, written, old.data, read, kept)
        copy_bytes(target, written + kept, new.data, new.starts[span], added)
        read, written = i64(old.ends[span]), written + kept + added
    copy_bytes(target, written, old.data, read, size - read)


@cache
def combining_classes(form: str) -> np.ndarray:
    """A table of each code point's combining class, with `_MAY_CHANGE` for those that fail the quick check.

    A character of class 0 is left alone by normalisation, and never combines with the characters before it.
    """
    table = np.zeros(CODE_POINTS, np.uint8)
    if form == "none":
        return table
    for first, end in find_ranges(r"\P{ccc=0}"):
        table[first:end] = [unicodedata2.combining(chr(code)) for code in range(first, end)]
    for first, end in find_ranges(rf"\P{{{form}_QC=Y}}"):
        table[first:end] = _MAY_CHANGE
    return table


@kernel
def find_suspects(texts: Texts, classes: np.ndarray, edges: np.ndarray) -> int:
    """Write the start and end of each stretch that fails UAX #15's quick check."""
    data, offsets = texts
    found = 0
    for text in range(len(offsets) - 1):
        start, end = i64(offsets[text]), i64(offsets[text + 1])
        checked = start
        previous_class = previous_end = 0
        for block in range(start, end, BLOCK):
            chars = multibyte_starts(data, block, end)
            chars = chars and chars & ~_surely_stable(data, block)
            while chars:
                at = block + lowest_bit(chars)
                chars &= chars - 1
                combining = i64(classes[ix(code_point(data, at))])
                out_of_order = (combining != 0) & (combining < previous_class) & (at == previous_end)
                if (out_of_order | (combining == _MAY_CHANGE)) and at >= checked:
                    edges[found] = _stretch_start(data, classes, at, start)
                    edges[found + 1] = checked = _stretch_end(data, classes, at, end)
                    found += 2
                previous_class, previous_end = combining, at + char_length(data, at)
    return found


@inlined
def _surely_stable(data: np.ndarray, block: int) -> int:
    """A bit mask of the block's characters that normalisation surely leaves alone, judging by their bytes.

    That covers most ideographs, Hangul syllables and Thai letters, and saves looking them up.
    """
    wide = bytes_at_least(data, block, 0xE4) & ~bytes_at_least(data, block, 0xEE)  # These are U+4000 to U+DFFF.
    thai = bytes_equal(data, block + 1, 0xB8) & ~bytes_at_least(data, block + 2, 0xB3)  # These are U+0E00 to U+0E32.
    thai |= bytes_equal(data, block + 1, 0xB9) & ~bytes_at_least(data, block + 2, 0x88)  # These are U+0E40 to U+0E47.
    # The first byte 0xEA is left out, because U+A000 to U+AFFF includes combining marks.
    return wide & ~bytes_equal(data, block, 0xEA) | thai & bytes_equal(data, block, 0xE0)


@inlined
def _stretch_start(data: np.ndarray, classes: np.ndarray, at: int, start: int) -> int:
    while at > start and data[at - 1] != 0:
        at -= 1
        if data[at] & 0xC0 != 0x80 and classes[code_point(data, at)] == 0:
            break
    return at


@inlined
def _stretch_end(data: np.ndarray, classes: np.ndarray, at: int, end: int) -> int:
    while at < end and classes[code_point(data, at)] != 0:
        at += char_length(data, at)
    return at
