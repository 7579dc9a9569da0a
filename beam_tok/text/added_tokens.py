"""Finds added tokens in text. An added token, such as <|im_start|>, gets its id before the text is split into words.

The rules are those of the `tokenizers` library: the leftmost match wins, and of those the longest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beam_tok.jit.intrinsics import bytes_equal, i64, ix, lowest_bit
from beam_tok.jit.kernels import inlined, kernel
from beam_tok.text.properties import find_ranges
from beam_tok.text.texts import Texts
from beam_tok.text.utf8 import BLOCK, CODE_POINTS, bits_before, char_length, code_point

TEXT = -1  # The id of a segment that is ordinary text.
_LSTRIP, _RSTRIP, _SINGLE_WORD, _AS_TEXT = 1, 2, 4, 8  # These are the bits of a token's flags.
_SPACE, _WORD = 1, 2  # These are the classes of characters that the flags look at.


class AddedToken(NamedTuple):
    """An entry of `added_tokens` in a tokenizer.json, with the same names."""

    id: int
    content: str
    single_word: bool = False  # It matches only where no letter or digit touches it.
    lstrip: bool = False  # It takes in the whitespace before it.
    rstrip: bool = False  # It takes in the whitespace after it.
    normalized: bool = False  # It is looked for after normalisation, not before.
    special: bool = True


class Segments(NamedTuple):
    """Texts, cut before and after each added token. Text `i` has the segments `firsts[i]:firsts[i + 1]`."""

    texts: Texts
    ids: np.ndarray  # For each segment, its token's id or TEXT.
    firsts: np.ndarray

    @staticmethod
    def whole(texts: Texts) -> Segments:
        return Segments(texts, np.full(texts.number, TEXT, np.int32), np.arange(texts.number + 1, dtype=np.uint32))


class TokenFinder(NamedTuple):
    """A trie of the tokens' bytes. Node 0 is the root."""

    children: np.ndarray  # By node and byte: the next node, or 0.
    ids: np.ndarray  # By node: the id of the token that ends there, or TEXT.
    flags: np.ndarray  # By node.
    first_bytes: np.ndarray
    char_classes: np.ndarray  # By code point.
    shortest: int

    @staticmethod
    def of(tokens: Sequence[AddedToken], *, parse_specials: bool = True) -> TokenFinder:
        """Without `parse_specials`, a special token stays text, and no shorter token is found inside it."""
        edges: dict[tuple[int, int], int] = {}
        ends = {}
        for token in tokens:
            node = 0
            for byte in token.content.encode():
                node = edges.setdefault((node, byte), len(edges) + 1)
            ends[node] = token
        children = np.zeros((len(edges) + 1, 256), np.int32)
        for edge, child in edges.items():
            children[edge] = child
        ids, flags = np.full(len(children), TEXT, np.int32), np.zeros(len(children), np.uint8)
        for node, token in ends.items():
            ids[node] = token.id
            flags[node] = token.lstrip * _LSTRIP | token.rstrip * _RSTRIP | token.single_word * _SINGLE_WORD
            flags[node] |= _AS_TEXT * (token.special and not parse_specials)
        char_classes = np.zeros(CODE_POINTS, np.uint8)
        if (flags & (_LSTRIP | _RSTRIP | _SINGLE_WORD)).any():
            for char_class, members in ((_SPACE, r"\p{White_Space}"), (_WORD, r"\w")):
                for first, end in find_ranges(members):
                    char_classes[first:end] = char_class
        shortest = min((len(token.content.encode()) for token in ends.values() if token.content), default=1)
        return TokenFinder(children, ids, flags, np.flatnonzero(children[0]), char_classes, shortest)

    def cut(self, segments: Segments) -> Segments:
        """Cut the text segments further, at each token. Returns `segments` itself if there is no token."""
        texts = segments.texts
        room = 2 * (texts.size // self.shortest) + texts.number + 1
        starts, ids, firsts = np.empty(room, np.uint32), np.empty(room, np.int32), np.empty_like(texts.offsets)
        number, found = _cut(self, texts, segments.ids, starts, ids, firsts)
        if not found:
            return segments
        return Segments(Texts(texts.data, starts[: number + 1]), ids[:number], firsts[segments.firsts])

    def count_holders(self, texts: Texts) -> int:
        """How many of the texts hold at least one token."""
        segments = self.cut(Segments.whole(texts))
        return len(np.unique(np.searchsorted(segments.firsts, np.flatnonzero(segments.ids != TEXT), side="right")))


@kernel
def _cut(
    finder: TokenFinder, texts: Texts, known_ids: np.ndarray, starts: np.ndarray, ids: np.ndarray, firsts: np.ndarray
) -> tuple[int, int]:
    """Write each segment's start and id. Return the number of segments, and of tokens found."""
    data = texts.data
    number = found = 0
    for text in range(len(known_ids)):
        firsts[text] = number
        begin, end = i64(texts.offsets[text]), i64(texts.offsets[text + 1])
        written_to = searched_to = begin
        for block in range(begin, end if known_ids[text] == TEXT else begin, BLOCK):
            candidates = 0
            for index in range(len(finder.first_bytes)):
                candidates |= bytes_equal(data, block, finder.first_bytes[ix(index)])
            candidates &= bits_before(block, end)
            while candidates:
                at = block + lowest_bit(candidates)
                candidates &= candidates - 1
                node, stop = _longest_match(finder, data, at, end) if at >= searched_to else (0, at)
                if not node:
                    continue
                searched_to = stop
                flags = finder.flags[node]
                if flags & _AS_TEXT or (flags & _SINGLE_WORD and _touches_word(finder, data, begin, at, stop, end)):
                    continue
                while flags & _LSTRIP and at > written_to and _class_before(finder, data, at) == _SPACE:
                    at = _previous_char(data, at)
                while flags & _RSTRIP and stop < end and finder.char_classes[code_point(data, stop)] == _SPACE:
                    stop += char_length(data, stop)
                if at > written_to:
                    starts[number], ids[number] = written_to, TEXT
                    number += 1
                starts[number], ids[number] = max(at, written_to), finder.ids[node]
                number, found, written_to = number + 1, found + 1, max(stop, written_to)
        if written_to < end:
            starts[number], ids[number] = written_to, known_ids[text]
            number += 1
    firsts[len(known_ids)], starts[number] = number, texts.offsets[len(known_ids)]
    return number, found


@inlined
def _longest_match(finder: TokenFinder, data: np.ndarray, start: int, end: int) -> tuple[int, int]:
    """The node of the longest token that starts here, or 0, and where that token ends."""
    node = best = 0
    stop = start
    for at in range(start, end):
        node = i64(finder.children[node, data[ix(at)]])
        if not node:
            break
        if finder.ids[node] != TEXT:
            best, stop = node, at + 1
    return best, stop


@inlined
def _touches_word(finder: TokenFinder, data: np.ndarray, begin: int, start: int, stop: int, end: int) -> bool:
    if start > begin and _class_before(finder, data, start) == _WORD:
        return True
    return stop < end and finder.char_classes[code_point(data, stop)] == _WORD


@inlined
def _class_before(finder: TokenFinder, data: np.ndarray, at: int) -> int:
    return finder.char_classes[code_point(data, _previous_char(data, at))]


@inlined
def _previous_char(data: np.ndarray, at: int) -> int:
    at -= 1
    while data[at] & 0xC0 == 0x80:
        at -= 1
    return at
