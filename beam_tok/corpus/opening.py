"""Opens a shard for its format's reader, once its first bytes show that it is what its name says."""

import contextlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from beam_tok import storage
from beam_tok.corpus.compression import COMPRESSIONS, unpacked
from beam_tok.corpus.formats import FORMATS
from beam_tok.corpus.signatures import HEAD_SIZE, compression_suffix, require_readable
from beam_tok.errors import BeamTokError

_SUFFIXES = ", ".join(f".{row.suffixes[0]}" for row in FORMATS.values())


@contextlib.contextmanager
def open_unpacked(file: storage.File, format_name: str, compression: str | None) -> Iterator[BinaryIO]:
    with storage.open_to_read(file) as stored:
        yield unpack_checked(stored, format_name, compression)


def unpack_checked(stored: Any, format_name: str, compression: str | None) -> BinaryIO:
    """The unpacked bytes of an open file. `format_name` is empty if the file's name does not give a format."""
    if compression:
        if not (head := stored.peek(HEAD_SIZE)):
            raise BeamTokError("it is cut short: even an empty archive has some bytes")
        suffix = compression_suffix(head)
        if suffix and COMPRESSIONS[suffix] != compression:
            raise BeamTokError(f"it is compressed with {COMPRESSIONS[suffix]}: end its name in .{suffix}")
        if not suffix:
            require_readable(stored, format_name)
            raise BeamTokError(f"its name says {compression}, but it is not compressed, or is damaged")
        if format_name and not FORMATS[format_name].is_stream:
            raise BeamTokError(f"a file in the format {format_name} cannot be read while compressed: unpack it first")
    file = unpacked(stored, compression)
    require_readable(file, format_name)
    if not format_name:
        raise BeamTokError(
            f"it is not in a supported format ({_SUFFIXES}): leave it out with a glob, or say what it is with `format`"
        )
    return file
