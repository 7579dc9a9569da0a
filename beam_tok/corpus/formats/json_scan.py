"""A fast path for JSON Lines: validates each line and finds the wanted fields, reading strings 64 bytes at a time.

The scanner *takes* a line only if it is clearly valid. It *declines* any other line, which Python's own parser then
accepts or rejects with a reason.

Every line ends in a line feed, and no string or value can run past one, so the scanner needs no bounds checks. If it
meets the line feed too early, it declines the line.
"""

from typing import NamedTuple

import numpy as np

from beam_tok.jit.intrinsics import bytes_at_least, bytes_equal, copy_bytes, i64, ix, load_eight, lowest_bit
from beam_tok.jit.kernels import inlined, kernel
from beam_tok.text.texts import Texts
from beam_tok.text.utf8 import BLOCK, is_valid

# These are the kinds of value. A null counts as ABSENT, and a plain string is one with no escapes.
ABSENT, PLAIN_STRING, INTEGER, OTHER = range(4)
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
# This gives each hex digit's value. Other bytes are so negative that four digits with one among them stay negative.
_HEX = np.array([int(chr(byte), 16) if byte in b"0123456789abcdefABCDEF" else -1 << 20 for byte in range(256)])


class Found(NamedTuple):
    """What the scanner found. `texts` and `values` have a row for each line that was taken."""

    texts: Texts  # These are the unescaped strings of the text field, which is the first of the wanted names.
    values: np.ndarray  # `values[name, row]` holds a value's KIND, and its START and END in the input.
    taken: np.ndarray  # This says for every line whether it was taken.


@kernel
def scan_objects(data: np.ndarray, edges: np.ndarray, names: Texts, found: Found) -> int:
    """Scan each line for the fields in `names`, fill in `found`, and return the number of lines taken."""
    rows = 0
    for line in range(len(edges) - 1):
        start, end = i64(edges[line]), i64(edges[line + 1])
        for name in range(len(found.values)):
            # An END of 0 means that the field has not been seen yet.
            found.values[name, rows, KIND], found.values[name, rows, END] = ABSENT, 0
        at, written = _read_object(data, start, names, found, rows)
        found.taken[line] = taken = at != _DECLINED and data[ix(at)] == _LINE_FEED and is_valid(data, start, end)
        found.texts.offsets[rows + 1] = written
        rows += taken
    return rows


@inlined
def _read_object(data: np.ndarray, at: int, names: Texts, found: Found, row: int) -> tuple[int, int]:
    """Read one line's object. Return the position after it and any white space, and the end of its text in the output.

    Keys and other strings are unescaped into the unused end of the output, where they are later overwritten.
    """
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
        # A line that has a wanted key twice is declined.
        if at == _DECLINED or (name >= 0 and found.values[name, row, END]):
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
    open_brackets = 1  # This is a stack of bits under a leading 1. Each open object adds a 1, and each open list a 0.
    while True:
        first = data[at]
        if first in (_OPEN_OBJECT, _OPEN_LIST):
            at, open_brackets = _after_space(data, at + 1), open_brackets << 1 | (first == _OPEN_OBJECT)
            wants_value = data[at] != first + 2  # In ASCII, a closing bracket is its opening bracket plus 2.
        else:
            at = _read_string(data, at, out, spare)[0] if first == _QUOTE else _skip_scalar(data, at)[0]
            wants_value = False
        while at != _DECLINED and not wants_value:
            at = _after_space(data, at)
            if data[at] == _COMMA:
                at, wants_value = _after_space(data, at + 1), True
            elif data[at] == (_CLOSE_OBJECT if open_brackets & 1 else _CLOSE_LIST):
                at, open_brackets = at + 1, open_brackets >> 1
                if open_brackets == 1:
                    return at
            else:
                at = _DECLINED
        if at != _DECLINED and open_brackets & 1:
            at = _read_key(data, at, out, spare)[0]
        if at == _DECLINED or open_brackets >> _DEEPEST:
            return _DECLINED


@inlined
def _read_key(data: np.ndarray, at: int, out: np.ndarray, written: int) -> tuple[int, int]:
    """Read a key and its colon. Return where the value starts in `data`, and where the key ends in `out`."""
    at = _after_space(data, at)
    if data[ix(at)] == _QUOTE:
        at, written = _read_string(data, at, out, written)
        at = at if at == _DECLINED else _after_space(data, at)
        if at != _DECLINED and data[ix(at)] == _COLON:
            return _after_space(data, at + 1), written
    return _DECLINED, written


@kernel
def _read_string(data: np.ndarray, at: int, out: np.ndarray, written: int) -> tuple[int, int]:
    """Unescape the string whose opening quote is at `at`. Return where it ends in `data` and in `out`."""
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
    """Return the escape's code point and its length in bytes. The code point is negative if the escape is invalid."""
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
    for byte in range(1, 4):  # Writing all three bytes avoids a branch. Those beyond `more` are overwritten later.
        out[ix(at + byte)] = 0x80 | code >> (6 * (more - byte) & 63) & 0x3F
    return at + 1 + more


@kernel
def _skip_scalar(data: np.ndarray, start: int) -> tuple[int, int]:
    """Skip a number, `true`, `false` or `null`. Return where it ends, and its kind."""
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
