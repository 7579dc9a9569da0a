"""The input formats. To add one, write a module with the functions of `Reader`, and add its row to FORMATS.

The modules are imported only when a file needs them, so that `--help` is instant.
"""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, Protocol, cast

from beam_tok.options import ReadOptions

if TYPE_CHECKING:
    from beam_tok.corpus.batch import Parsed
    from beam_tok.corpus.columns import Survey, Types
    from beam_tok.corpus.shards import Slice


class Reader(Protocol):
    """The functions that a format's module must have.

    `file` gives the shard's unpacked bytes. A function raises BeamTokError if the file as a whole cannot be read.
    """

    def read(self, file: BinaryIO, piece: Slice, options: ReadOptions, kept: Types) -> Iterator[Parsed]:
        """The slice's records, a few megabytes at a time, with each kept column in the type given."""

    def survey(self, file: BinaryIO, piece: Slice, options: ReadOptions) -> Iterator[Survey]:
        """The types that the slice has for `options.keep_columns`."""


class Format(NamedTuple):
    module: str
    suffixes: tuple[str, ...]
    # These are the reading options that apply to this format, out of those that do not apply to all.
    options: tuple[str, ...]
    # This says whether several workers can each read a slice of one uncompressed file.
    can_split: Callable[[ReadOptions], bool] = lambda _options: False
    # A stream is read from start to end, so it may be compressed.
    is_stream: bool = True
    is_parsed_in_python: bool = False  # If so, reading it holds the GIL, and processes are faster than threads.

    @property
    def reader(self) -> Reader:
        return cast(Reader, import_module(f"{__name__}.{self.module}"))


def _is_utf8(options: ReadOptions) -> bool:
    return options.encoding == "utf-8"


_FIELDS = ("text_field", "id_field")
_TABLE = (*_FIELDS, "encoding", "separator", "quoting")
FORMATS = {
    "text": Format(
        "plain_text",
        ("txt", "text"),
        ("record", "encoding"),
        lambda options: _is_utf8(options) and options.record == "line",
    ),
    "jsonl": Format("jsonl", ("jsonl", "ndjson"), (*_FIELDS, "encoding"), _is_utf8),
    "json": Format("json_file", ("json",), (*_FIELDS, "encoding"), _is_utf8, is_parsed_in_python=True),
    "csv": Format("delimited", ("csv",), _TABLE, is_parsed_in_python=True),
    "tsv": Format("delimited", ("tsv", "tab"), _TABLE, is_parsed_in_python=True),
    "parquet": Format("parquet", ("parquet", "pq"), _FIELDS, lambda _options: True, is_stream=False),
    "arrow": Format("arrow", ("arrow", "feather"), _FIELDS, is_stream=False),
    "wet": Format("wet", ("wet",), _FIELDS, is_parsed_in_python=True),
}


def format_label(name: str, options: ReadOptions) -> str:
    """The format as a marker records it: with any options that change how its rows are parsed.

    >>> format_label("tsv", ReadOptions(quoting="none"))
    "tsv quoting='none'"
    """
    given = [own for own in ("separator", "quoting") if name and own in FORMATS[name].options and getattr(options, own)]
    return " ".join([name, *(f"{own}={getattr(options, own)!r}" for own in given)])
