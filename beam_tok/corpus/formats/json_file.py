"""A file named .json, which may be one JSON document or, as in C4, JSON Lines."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from beam_tok.corpus.batch import Parsed
from beam_tok.corpus.columns import Survey, Types
from beam_tok.corpus.formats import json_document, jsonl
from beam_tok.corpus.formats.lines import text_of
from beam_tok.corpus.shards import Shard, Slice
from beam_tok.options import ReadOptions

_STEP = 1 << 16
_LINES_EXAMINED = 100


def read(file: BinaryIO, piece: Slice, options: ReadOptions, kept: Types) -> Iterator[Parsed]:
    if _has_lines(piece.shard, options):
        return jsonl.read(file, piece, options, kept)
    return iter(()) if piece.number else json_document.read(file, options, kept)  # A document cannot be split.


def survey(file: BinaryIO, piece: Slice, options: ReadOptions) -> Iterator[Survey]:
    if _has_lines(piece.shard, options):
        return jsonl.survey(file, piece, options)
    return iter(()) if piece.number else json_document.survey(file, options)


def _has_lines(shard: Shard, options: ReadOptions) -> bool:
    """Whether one of the first lines is enclosed in braces, and the next opens a brace too.

    One document cannot look like that, because it would need a comma between them.
    """
    with shard.open() as file:
        text, room = text_of(file, options), int(options.max_record_size) + _STEP
        lines, first, last, follows_object = 0, "", "", False
        while room > 0 and lines < _LINES_EXAMINED and (part := text.readline(_STEP)):
            room -= len(part)
            if stripped := part.strip():
                first, last = first or stripped[0], stripped[-1]
                if first == "{" and follows_object:
                    return True
                if not lines and re.match(r"\[\s*(\{|$)", stripped) and first == "[":
                    return False
            if part.endswith("\n") and first:
                lines, follows_object, first = lines + 1, first + last == "{}", ""
    return not lines and not first  # An empty file has no records, which is no error in JSON Lines.
