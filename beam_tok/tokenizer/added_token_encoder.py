"""Gives added tokens their ids, and lets another encoder do the text between them."""

from collections.abc import Sequence

import numpy as np

from beam_tok.jit.intrinsics import copy_bytes, i64
from beam_tok.jit.kernels import kernel
from beam_tok.text.added_tokens import TEXT, AddedToken, Segments, TokenFinder
from beam_tok.text.normalise import normalise
from beam_tok.text.texts import Texts, offsets_of
from beam_tok.text.utf8 import count_chars
from beam_tok.tokenizer.encoder import Encoded, Encoder, Located


def with_added_tokens(inner: Encoder, tokens: Sequence[AddedToken], form: str, *, parse_specials: bool) -> Encoder:
    """`form` is the normal form that `inner` applies."""
    if not any(parse_specials or not token.special for token in tokens):
        return inner
    return _AddedTokenEncoder(inner, tokens, form, parse_specials)


class _AddedTokenEncoder(Encoder):
    """The inner encoder encodes every segment, which needs no copy. A token's id then replaces its segment's ids."""

    def __init__(self, inner: Encoder, tokens: Sequence[AddedToken], form: str, parse_specials: bool) -> None:
        self._inner, self._form = inner, form
        self.unk_id, self.first_byte_id = inner.unk_id, inner.first_byte_id
        raw = [token for token in tokens if not token.normalized]
        normalised = [
            token._replace(content=normalise(Texts.from_string(token.content), form).joined())
            for token in tokens
            if token.normalized
        ]
        self._before, self._after = (
            TokenFinder.of(group, parse_specials=parse_specials) if group else None for group in (raw, normalised)
        )

    def encode(self, texts: Texts, starts_record: np.ndarray | None = None) -> Encoded:
        segments = self._cut(texts)
        return _join(segments, self._inner.encode(segments.texts, _starts_record(segments)))[0]

    def locate(self, texts: Texts, starts_record: np.ndarray | None = None) -> Located:
        segments = self._cut(texts)
        inner, inner_starts, inner_ends = self._inner.locate(segments.texts, _starts_record(segments))
        encoded, segment_offsets = _join(segments, inner)
        is_token, edges = segments.ids != TEXT, offsets_of(count_chars(inner.texts))
        from_text = np.repeat(~is_token, np.diff(segment_offsets))
        kept = np.repeat(~is_token, np.diff(inner.offsets))
        starts, ends = np.empty((2, len(encoded.ids)), np.int64)
        starts[from_text], ends[from_text] = inner_starts[kept], inner_ends[kept]
        starts[~from_text], ends[~from_text] = edges[:-1][is_token], edges[1:][is_token]
        return Located(encoded, starts, ends)

    def unknown_pieces(self, texts: Texts) -> dict[str, int]:
        segments = self._cut(texts)
        return self._inner.unknown_pieces(segments.texts.select(np.flatnonzero(segments.ids == TEXT)))

    def _cut(self, texts: Texts) -> Segments:
        segments = Segments.whole(texts)
        if self._before:
            segments = self._before.cut(segments)
        if self._after:
            segments = self._after.cut(segments._replace(texts=normalise(segments.texts, self._form)))
        return segments


def _starts_record(segments: Segments) -> np.ndarray:
    is_first = np.zeros(len(segments.ids) + 1, np.bool_)
    is_first[segments.firsts] = True
    return is_first[:-1]


def _join(segments: Segments, inner: Encoded) -> tuple[Encoded, np.ndarray]:
    """The encoding of the whole texts, and where each segment's ids start in it."""
    ids, offsets = inner.ids, inner.offsets
    if (is_token := segments.ids != TEXT).any():
        offsets = offsets_of(np.where(is_token, 1, np.diff(inner.offsets)))
        ids = np.empty(offsets[-1], np.int32)
        _replace_ids(inner.ids, inner.offsets, segments.ids, ids, offsets)
    texts = Texts(inner.texts.data, inner.texts.offsets[segments.firsts])
    return Encoded(ids, offsets[segments.firsts], texts), offsets


@kernel
def _replace_ids(
    old: np.ndarray, old_offsets: np.ndarray, tokens: np.ndarray, new: np.ndarray, offsets: np.ndarray
) -> None:
    for segment in range(len(tokens)):
        start, end = i64(offsets[segment]), i64(offsets[segment + 1])
        if tokens[segment] == TEXT:
            copy_bytes(new, start, old, old_offsets[segment], 4 * (end - start))
        else:
            new[start] = tokens[segment]
