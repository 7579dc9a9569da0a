"""Checks lines of JSON and picks out their fields, 64 bytes of a string at a time.

It takes only lines that are plainly right. Any other is left for Python's own parser to accept or explain.
Every line ends in a line feed, which no string or value can run past; meeting it early declines the line.
"""

from typing import NamedTuple

import numpy as np

from beam_tok.jit.intrinsics import bytes_at_least, bytes_equal, copy_bytes, i64, ix, load_eight, lowest_bit
from beam_tok.jit.kernels import inlined, kernel
from beam_tok.text.texts import Texts
from beam_tok.text.utf8 import BLOCK, is_valid

ABSENT, PLAIN_STRING, INTEGER, OTHER = range(4)  # a null is ABSENT; a plain string has no escapes
KIND, START, END = range(3)
_DECLINED = -1
_DEEPEST = 60
_LONGEST_NUMBER = 100
_QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO = b'"\\,:-+.0'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST, _CLOSE_LIST, _SPACE, _TAB, _RETURN, _LINE_FEED = b"{}[] \t\r\n"
_E, _U = b"eu"
_NULL, _TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false"))
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
# Any other byte is so negative that the sum of four digits is too.
_HEX = np.array([int(chr(byte), 16) if byte in b"0123456789abcdefABCDEF" else -1 << 20 for byte in range(256)])


class Found(NamedTuple):
    """A row for each line that was taken."""

    texts: Texts  # the value of the first name
    values: np.ndarray  # by name, row, and KIND, START or END
    taken: np.ndarray  # by line


@kernel
def scan_objects(data: np.ndarray, edges: np.ndarray, names: Texts, found: Found) -> int:
    rows = 0
    for line in range(len(edges) - 1):
        start, end = i64(edges[line]), i64(edges[line + 1])
        for name in range(len(found.values)):
            found.values[name, rows, KIND], found.values[name, rows, END] = ABSENT, 0  # an END of 0: not seen yet
        at, written = _read_object(data, start, names, found, rows)
        found.taken[line] = taken = at != _DECLINED and data[ix(at)] == _LINE_FEED and is_valid(data, start, end)
        found.texts.offsets[rows + 1] = written
        rows += taken
    return rows


@inlined
def _read_object(data: np.ndarray, at: int, names: Texts, found: Found, row: int) -> tuple[int, int]:
    """Return where the white space after it ends, and where its text does. Other strings pass through spare room."""
    out, written = found.texts.data, i64(found.texts.offsets[row])
    at = _after_space(data, at)
    if data[ix(at)] != _OPEN_OBJECT:
        return _DECLINED, written
    while True:
        at, key_end = _read_key(data, at + 1, out, written)
        if at == _DECLINED:
            return at, written
        name, start, kind = _index_of(names, out, written, key_end), at, OTHER
        if data[ix(at)] == _QUOTE:
            at, string_end = _read_string(data, at, out, written)
            kind = PLAIN_STRING if string_end - written == at - start - 2 else OTHER
            written = string_end if name == 0 else written
        elif name == 0:
            return _DECLINED, written
        elif data[ix(at)] == _OPEN_OBJECT or data[ix(at)] == _OPEN_LIST:
            at = _skip_nested(data, at, out, written)
        else:
            at, kind = _skip_scalar(data, at)
        if at == _DECLINED or (name >= 0 and found.values[name, row, END]):  # a key given twice
            return _DECLINED, written
        if name >= 0:
            found.values[name, row, KIND] = kind
            found.values[name, row, START], found.values[name, row, END] = start, at
        at = _after_space(data, at)
        if data[ix(at)] != _COMMA:
            is_whole = data[ix(at)] == _CLOSE_OBJECT and found.values[0, row, END] != 0
            return _after_space(data, at + 1) if is_whole else _DECLINED, written


@kernel
def _skip_nested(data: np.ndarray, at: int, out: np.ndarray, spare: int) -> int:
    open_ones = 1  # under a leading 1, a bit for each level: set in an object, clear in a list
    while True:
        first = data[at]
        if first in (_OPEN_OBJECT, _OPEN_LIST):
            at, open_ones = _after_space(data, at + 1), open_ones << 1 | (first == _OPEN_OBJECT)
            wants_value = data[at] != first + 2  # each closing bracket comes two after its opening one
        else:
            at = _read_string(data, at, out, spare)[0] if first == _QUOTE else _skip_scalar(data, at)[0]
            wants_value = False
        while at != _DECLINED and not wants_value:
            at = _after_space(data, at)
            if data[at] == _COMMA:
                at, wants_value = _after_space(data, at + 1), True
            elif data[at] == (_CLOSE_OBJECT if open_ones & 1 else _CLOSE_LIST):
                at, open_ones = at + 1, open_ones >> 1
                if open_ones == 1:
                    return at
            else:
                at = _DECLINED
        if at != _DECLINED and open_ones & 1:
            at = _read_key(data, at, out, spare)[0]
        if at == _DECLINED or open_ones >> _DEEPEST:
            return _DECLINED


@inlined
def _read_key(data: np.ndarray, at: int, out: np.ndarray, written: int) -> tuple[int, int]:
    """Return where its value starts, and where the key ends in `out`."""
    at = _after_space(data, at)
    if data[ix(at)] == _QUOTE:
        at, written = _read_string(data, at, out, written)
        at = at if at == _DECLINED else _after_space(data, at)
        if at != _DECLINED and data[ix(at)] == _COLON:
            return _after_space(data, at + 1), written
    return _DECLINED, written


@kernel
def _read_string(data: np.ndarray, at: int, out: np.ndarray, written: int) -> tuple[int, int]:
    """From its opening quote. Return where it ends in `data` and in `out`."""
    at += 1
    while True:
        stops = bytes_equal(data, at, _QUOTE) | bytes_equal(data, at, _BACKSLASH) | ~bytes_at_least(data, at, _SPACE)
        copy_bytes(out, written, data, at, BLOCK)
        if not stops:
            at, written = at + BLOCK, written + BLOCK
            continue
        at, written = at + lowest_bit(stops), written + lowest_bit(stops)
        while data[ix(at)] == _BACKSLASH:
            code, size = _unescape(data, at)
            if code < 0:
                return _DECLINED, written
            at, written = at + size, _write_char(out, written, code)
        if data[ix(at)] == _QUOTE:
            return at + 1, written
        if data[ix(at)] < _SPACE:
            return _DECLINED, written


@inlined
def _unescape(data: np.ndarray, at: int) -> tuple[int, int]:
    """The code point, negative if there is none, and the escape's length."""
    if data[ix(at + 1)] != _U:
        return i64(_ESCAPED[data[ix(at + 1)]]) or _DECLINED, 2
    code = _hex_after(data, at)
    if code >> 11 != 0xD800 >> 11:
        return code, 6
    low = _hex_after(data, at + 6)
    is_pair = code < 0xDC00 <= low < 0xE000 and data[at + 6] == _BACKSLASH and data[at + 7] == _U
    return 0x10000 + ((code & 0x3FF) << 10 | low & 0x3FF) if is_pair else _DECLINED, 12


@inlined
def _hex_after(data: np.ndarray, at: int) -> int:
    digits = load_eight(data, at + 2)
    return (
        _HEX[digits & 255] << 12
        | _HEX[digits >> 8 & 255] << 8
        | _HEX[digits >> 16 & 255] << 4
        | _HEX[digits >> 24 & 255]
    )


@inlined
def _write_char(out: np.ndarray, at: int, code: int) -> int:
    if code < 0x80:
        out[ix(at)] = code
        return at + 1
    more = 1 + (code >= 0x800) + (code >= 0x10000)
    out[ix(at)] = 0xFF80 >> more | code >> 6 * more
    for byte in range(1, 4):  # any beyond `more` are written over
        out[ix(at + byte)] = 0x80 | code >> (6 * (more - byte) & 63) & 0x3F
    return at + 1 + more


@kernel
def _skip_scalar(data: np.ndarray, start: int) -> tuple[int, int]:
    """A number or a literal: where it ends, and its kind."""
    word = load_eight(data, start)
    if word & 0xFFFFFFFF in (_NULL, _TRUE):
        return start + 4, ABSENT if word & 0xFFFFFFFF == _NULL else OTHER
    if word & 0xFFFFFFFFFF == _FALSE:
        return start + 5, OTHER
    first = start + (data[start] == _MINUS)
    at = whole = first + 1 if data[first] == _ZERO else _after_digits(data, first)
    if at != _DECLINED and data[at] == _POINT:
        at = _after_digits(data, at + 1)
    if at != _DECLINED and data[at] | 0x20 == _E:
        at = _after_digits(data, at + 1 + (data[at + 1] in (_PLUS, _MINUS)))
    is_minus_zero = first > start and data[first] == _ZERO
    return _DECLINED if at - start > _LONGEST_NUMBER else at, INTEGER if at == whole and not is_minus_zero else OTHER


@inlined
def _after_digits(data: np.ndarray, start: int) -> int:
    at = start
    while _ZERO <= data[ix(at)] <= _ZERO + 9:
        at += 1
    return at if at > start else _DECLINED


@inlined
def _after_space(data: np.ndarray, at: int) -> int:
    while data[ix(at)] == _SPACE or data[ix(at)] == _RETURN or data[ix(at)] == _TAB:
        at += 1
    return at


@inlined
def _index_of(names: Texts, key: np.ndarray, start: int, end: int) -> int:
    for name in range(len(names.offsets) - 1):
        at, matched = i64(names.offsets[name]), 0
        if names.offsets[name + 1] - at == end - start:
            while matched < end - start and names.data[ix(at + matched)] == key[ix(start + matched)]:
                matched += 1
            if matched == end - start:
                return name
    return -1
