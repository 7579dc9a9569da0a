"""Knows some kinds of file by their first bytes, so that a file that cannot be read is refused for its true reason."""

import re
from typing import Any

from beam_tok.errors import BeamTokError

HEAD_SIZE = 512
# The keys are the suffixes that such files must have.
_COMPRESSED = {
    "gz": rb"\x1f\x8b\x08",
    "zst": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\0",
}
_FORMATS = {"parquet": rb"PAR1\x15", "arrow": rb"ARROW1\0\0|\xff{4}.{3}\0", "wet": rb"WARC/\d\.\d+\r?\nWARC-"}
_UNREADABLE = {
    rb".{257}ustar(\x0000|  \0)": "a tar archive: unpack it first",
    rb"PK\x03\x04": "a zip archive, or an Office file: unpack it, or save it as CSV or text",
    rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07|\x04\x22\x4d\x18": "a 7z, RAR or LZ4 archive: unpack it first",
    rb"\xd0\xcf\x11\xe0\xa1\xb1": "an Office or Hangul Word Processor file: save it as CSV or text",
    rb"%PDF-\d\.\d[\r\n]": "a PDF: extract its text first",
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a.{0,8}\0": "an image, not text",
    rb"SQLite format 3\0": "an SQLite database: export it as CSV or JSON Lines",
    rb"version https://git-lfs\.": "a Git LFS pointer, not the data: run git lfs pull",
}


def compression_suffix(head: bytes) -> str | None:
    """The suffix for a compressed file that starts with these bytes. It is None if the file is not compressed."""
    return _first_match(_COMPRESSED, head)


def require_readable(file: Any, format_name: str) -> None:
    """Refuse a stream whose first bytes show that it is not in this format. `file` must be able to peek."""
    head = file.peek(HEAD_SIZE)[:HEAD_SIZE]
    if suffix := compression_suffix(head):
        raise BeamTokError(f"it is compressed, but its name does not say so: add .{suffix} to the name")
    if (found := _first_match(_FORMATS, head)) not in (None, format_name):
        raise BeamTokError(f"it is in the format {found}: end its name in .{found}, or pass `format` {found}")
    for signature, cause in _UNREADABLE.items():
        if re.match(signature, head, re.DOTALL):
            raise BeamTokError(f"it is {cause}")


def _first_match(signatures: dict[str, bytes], head: bytes) -> str | None:
    return next((name for name, signature in signatures.items() if re.match(signature, head, re.DOTALL)), None)
