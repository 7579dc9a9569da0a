"""Describes each input file as a shard, and divides shards into slices for the workers."""

import math
import os
import re
import time
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import BinaryIO, NamedTuple

from beam_tok import storage
from beam_tok.corpus.compression import COMPRESSIONS
from beam_tok.corpus.finding import WILDCARD, find_files
from beam_tok.corpus.formats import FORMATS
from beam_tok.corpus.opening import open_unpacked
from beam_tok.corpus.pipes import source_of
from beam_tok.errors import BeamTokError, require_choice
from beam_tok.options import ReadOptions

_FORMAT_OF_SUFFIX = {suffix: name for name, row in FORMATS.items() for suffix in row.suffixes}
# Beam's sinks put a suffix such as -00000-of-00004 after the extension.
_SHARD_SUFFIX = re.compile(r"-\d{5,}-of-\d{5,}")
_SMALL_FILE = 2 << 20
_SLICE_SIZE = 64 << 20
_CLOCK_TICK = 2.0  # The coarsest file systems keep time to this many seconds.


class Shard(NamedTuple):
    """One input file."""

    path: str  # This is the path that the user gave, made absolute.
    size: int
    changed: float | str  # This is the file's `stamp`.
    settled: bool  # This is true if the last change was so long ago that another change would alter `changed`.
    format: str  # This is a key of FORMATS, or is empty if the format is not supported.
    compression: str | None
    real_path: str  # This is the path with its links resolved.
    input: str = ""  # This is the file, folder or glob that named the file.

    @property
    def source(self) -> str:
        return source_of(self.path)

    @property
    def stamp(self) -> float | str | None:
        """The file's stamp, or None if its last change is too recent to prove later that the file is unchanged."""
        return self.changed if self.settled else None

    @property
    def stored(self) -> storage.File:
        return storage.File(self.path, self.size, 0, self.changed if isinstance(self.changed, str) else "")

    def open(self) -> AbstractContextManager[BinaryIO]:
        """The file's unpacked bytes."""
        return open_unpacked(self.stored, self.format, self.compression)

    def is_unchanged(self) -> bool:
        """An object that has a version needs no check, because reading it fails if it is no longer that version."""
        if self.stored.version and storage.is_remote(self.path):
            return True
        return (now := storage.describe_entry(self.path)) is not None and (now.size, now.stamp) == (
            self.size,
            self.changed,
        )


class Slice(NamedTuple):
    """One of the `of` pieces of a shard, counted from 0.

    A slice of text has the lines that start within its range of bytes. A slice of Parquet has a share of the rows.
    """

    shard: Shard
    number: int
    of: int

    @property
    def start(self) -> int:
        return self.shard.size * self.number // self.of

    @property
    def stop(self) -> int:
        return self.shard.size * (self.number + 1) // self.of


class Listing(NamedTuple):
    shards: list[Shard]
    skipped: list[str]  # These are the paths of notes and unfinished files.


def find_shards(inputs: Sequence[str], options: ReadOptions, *, required: bool = True) -> Listing:
    """The inputs' files, in order of path. A file that several inputs or links reach is listed once.

    Unless `required`, an input may be missing, and a file of an unsupported format fails only when it is read.
    """
    require_choice("format", options.format or "text", FORMATS)
    real_folder = cache(storage.canonical)
    shards: dict[str, Shard] = {}
    skipped: set[str] = set()
    for name in inputs:
        now, found, is_remote = time.time(), find_files(name), storage.is_remote(name)
        skipped.update(map(storage.printable, found.skipped))
        if required and not found.files:
            if storage.is_folder(name):
                raise BeamTokError(f"{name} holds no input files")
            raise BeamTokError(f"no files match {name}" if WILDCARD.search(name) else f"{name} does not exist")
        for file in found.files:
            folder, own_name = os.path.split(file.path)
            real = storage.canonical(file.path) if os.path.islink(file.path) else f"{real_folder(folder)}/{own_name}"
            settled = now - file.changed > _CLOCK_TICK or (is_remote and bool(file.version))
            shard = Shard(file.path, file.size, file.stamp, settled, *format_of(file.path, options.format), real, name)
            if required and not shard.format:
                _refuse(shard)
            shards[real] = min(shard, shards.get(real, shard), key=lambda own: (own.path != real, own.path))
    return Listing(sorted(shards.values()), sorted(skipped))


def refuse_unused_options(shards: list[Shard], options: ReadOptions, *, excused: Collection[str] = ()) -> None:
    """An option that applies to none of the files is a mistake, such as `text_field` with plain text."""
    formats = sorted({shard.format for shard in shards if shard.format})
    used = {name for own in formats for name in FORMATS[own].options}
    for name in sorted({name for row in FORMATS.values() for name in row.options} - used - set(excused)):
        if formats and getattr(options, name) != getattr(ReadOptions, name):
            raise BeamTokError(
                f"`{name}` does not apply to these inputs, which are read as {' and '.join(formats)}: "
                "leave it out, or name their true format, such as `format` tsv for a table with tabs"
            )


def slices_of(shard: Shard, options: ReadOptions) -> list[Slice]:
    """Split a file into slices. The count is even, so that two workers get equal shares.

    The count depends only on the file's size, so that every run writes the same parts.
    """
    can_split = shard.format and FORMATS[shard.format].can_split(options) and not shard.compression
    of = 2 * math.ceil(shard.size / (2 * _SLICE_SIZE)) if can_split and shard.size > _SMALL_FILE else 1
    return [Slice(shard, number, of) for number in range(of)]


def format_of(path: str, given: str | None = None) -> tuple[str, str | None]:
    """A file's format and compression, by its name.

    >>> format_of("news.jsonl.gz")
    ('jsonl', 'gzip')
    """
    suffixes = ["", "", *_SHARD_SUFFIX.sub("", storage.name_of(path)).lower().split(".")[1:]]
    compression = COMPRESSIONS.get(suffixes[-1])
    found = given or _FORMAT_OF_SUFFIX.get(suffixes[-2 if compression else -1])
    return found or "", compression


def _refuse(shard: Shard) -> None:
    """Raise the error for a file of no known format. Opening the file finds the most helpful reason."""
    try:
        with shard.open():
            pass
    except (BeamTokError, OSError) as error:
        raise BeamTokError(f"{shard.source}: {error}") from None
