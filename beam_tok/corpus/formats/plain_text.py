"""Plain text: a record is a line, a paragraph or the whole file."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from beam_tok.corpus.batch import RAW_KEPT, Parsed, not_text, too_large
from beam_tok.corpus.columns import Survey, Types
from beam_tok.corpus.formats.lines import LINE_END, Lines, LongLine, lines_of
from beam_tok.corpus.formats.parsing import ParseOne, parse_blocks, parse_each, with_the_rest
from beam_tok.corpus.shards import Slice
from beam_tok.jit.intrinsics import i64
from beam_tok.jit.kernels import kernel
from beam_tok.options import ReadOptions
from beam_tok.text.texts import Spans
from beam_tok.text.utf8 import char_length, code_point, is_valid

_TYPES = {"text": pa.string()}
_LINE_FEED, _RETURN = b"\n\r"
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])  # No white space character comes after U+3000.


def read(file: BinaryIO, piece: Slice, options: ReadOptions, _kept: Types) -> Iterator[Parsed]:
    blocks, parse_one = lines_of(file, piece, options, returns_end_lines=True), partial(_parse_one, options.encoding)
    if options.record == "line":
        return parse_blocks(blocks, partial(_parse_lines, parse_one), options)
    limit = int(options.max_record_size)
    return _parse_passages(blocks, parse_one, at_blank_lines=options.record == "paragraph", limit=limit)


def survey(_file: BinaryIO, _piece: Slice, _options: ReadOptions) -> Iterator[Survey]:
    return iter(())  # Plain text has no columns.


def _parse_lines(parse_one: ParseOne, lines: Lines) -> Parsed:
    ends, taken = np.empty(lines.number, np.uint32), np.empty(lines.number, np.bool_)
    _trim_lines(lines.data, lines.edges, ends, taken)
    texts = Spans(lines.data, lines.edges[:-1][taken].view(np.uint32), ends[taken]).gather()
    return with_the_rest({"text": texts.to_arrow()}, lines, taken, parse_one, _TYPES)


def _parse_passages(
    blocks: Iterable[Lines | LongLine], parse_one: ParseOne, *, at_blank_lines: bool, limit: int
) -> Iterator[Parsed]:
    """Join lines into paragraphs, or all into one record."""
    passage, position, oversize = bytearray(), 0, False

    def finish() -> None:
        nonlocal oversize
        if oversize:
            rejects.append((position, too_large(limit), bytes(passage[:RAW_KEPT])))
        elif passage:
            done.append((position, bytes(passage)))
        passage.clear()
        oversize = False

    def parse() -> Parsed:
        parsed = parse_each(done, parse_one, _TYPES)
        return parsed._replace(rejects=sorted(parsed.rejects + rejects))

    done: list[tuple[int, bytes]] = []
    rejects: list[tuple[int, str, bytes]] = []
    for block in blocks:
        for start, piece, ends_passage in _pieces(block, at_blank_lines):
            position = position if passage else start
            if not oversize:
                passage += piece
                oversize = isinstance(block, LongLine) or len(passage) > limit + LINE_END
            if ends_passage:
                finish()
        yield parse()
        done, rejects = [], []
    finish()
    yield parse()


def _pieces(block: Lines | LongLine, at_blank_lines: bool) -> Iterator[tuple[int, bytes, bool]]:
    """The stretches between blank lines: where each starts, its bytes, and whether a blank line follows."""
    if isinstance(block, LongLine):
        yield block.position, block.head, False
        return
    blanks = []
    if at_blank_lines:
        lines = block.to_arrow().to_pylist()
        blanks = [index for index, line in enumerate(lines) if not line.decode("utf-8-sig", "replace").strip()]
    edges, first = block.edges.tolist(), 0
    for last in [*blanks, block.number]:
        yield (
            block.offset + edges[first],
            block.data[edges[first] : edges[last]].tobytes(),
            last < block.number,
        )
        first = last + 1


@kernel
def _trim_lines(data: np.ndarray, edges: np.ndarray, ends: np.ndarray, taken: np.ndarray) -> None:
    """Find where each line ends without its line ending, and mark the lines that need no more work.

    A line is marked in `taken` if it is valid UTF-8, is not blank, and has no byte order mark.
    """
    for line in range(len(ends)):
        at, end = i64(edges[line]), i64(edges[line + 1])
        while end > at and (data[end - 1] == _LINE_FEED or data[end - 1] == _RETURN):
            end -= 1
        ends[line], taken[line] = end, False
        if is_valid(data, at, end) and code_point(data, at) != 0xFEFF:
            while at < end and _IS_SPACE[min(code_point(data, at), len(_IS_SPACE) - 1)]:
                at += char_length(data, at)
            taken[line] = at < end


def _parse_one(encoding: str, raw: bytes) -> dict[str, str] | None:
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise not_text(encoding) from None
    return {"text": text.rstrip("\r\n").replace("\r\n", "\n")} if text.strip() else None
