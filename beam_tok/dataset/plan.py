"""Decides which files a dataset needs to encode, and which shards they replace. This module changes nothing.

A file replaces the shard that was read from the same path, as given or with its links resolved. The files of one run
never replace each other, even if they are identical.

A file also replaces a shard whose path is not in this run, in two cases. Either the file's unpacked bytes equal the
shard's, as after a move. Or they begin with the shard's bytes and the old path no longer holds those, as after a move
and an append.
"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any, BinaryIO, NamedTuple

from beam_tok import storage
from beam_tok.corpus.compression import unpacked, without_compression_suffix
from beam_tok.corpus.digests import OPENING, digest_of_prefix, head_digest, opening_digest
from beam_tok.corpus.formats import FORMATS, format_label
from beam_tok.corpus.reading import READ_ERRORS
from beam_tok.corpus.shards import Listing, Shard, format_of
from beam_tok.dataset.ledger import Contents, Marker, key_for
from beam_tok.options import ReadOptions


class Target(NamedTuple):
    """Where a file's rows go."""

    key: str
    replaces: tuple[str, ...] = ()  # These are the keys of any other shards that the file replaces.
    is_new: bool = False  # This is true if no shard had the key when the plan was made.


@dataclass
class Plan:
    new: list[Shard] = field(default_factory=list)
    changed: list[Shard] = field(default_factory=list)  # Each of these files replaces a shard.
    # This has a target for each new or changed file, by source.
    targets: dict[str, Target] = field(default_factory=dict)
    unchanged: int = 0
    moved: list[tuple[str, str]] = field(default_factory=list)  # Each is the old path and the new one.
    # These markers must be written again, with a new path or timestamp.
    restamped: list[Marker] = field(default_factory=list)
    # These shards are replaced by a file that is encoded already.
    redundant: list[Marker] = field(default_factory=list)
    absent: list[Marker] = field(default_factory=list)  # The files of these shards are not among the inputs.
    skipped: list[str] = field(default_factory=list)

    @property
    def to_encode(self) -> list[Shard]:
        return self.new + self.changed

    @property
    def changes_nothing(self) -> bool:
        return not (self.new or self.changed or self.restamped or self.redundant)

    def to_json(self, *, prune: bool) -> dict[str, Any]:
        # A file that was both moved and edited looks new, so its old rows stay. To warn of that, look for an absent
        # file that has a new file's name, in a folder from which other files were moved.
        names = {storage.name_of(shard.source) for shard in self.new}
        vacated = {os.path.dirname(old) for old, _ in self.moved}
        absent = [marker.path for marker in self.absent]
        lookalikes = [path for path in absent if os.path.dirname(path) in vacated and storage.name_of(path) in names]
        return {
            "new": [shard.source for shard in self.new],
            "changed": [shard.source for shard in self.changed],
            "unchanged": self.unchanged,
            "moved": [{"from": old, "to": new} for old, new in self.moved],
            "pruned": absent if prune else [],
            "kept": 0 if prune else len(absent),
            "lookalikes": [] if prune else lookalikes,
            "skipped": self.skipped,
        }


class _Match(Enum):
    NONE, SAME, GROWN = range(3)


def make_plan(contents: Contents, listing: Listing, options: ReadOptions, *, encode_all: bool = False) -> Plan:
    plan, shards = Plan(skipped=listing.skipped), listing.shards
    by_path = {shard.source: shard.source for shard in shards}
    by_real_path = {storage.printable(shard.real_path): shard.source for shard in shards}
    own_markers = defaultdict(list)  # The keys are sources. The markers of files outside this run are under None.
    for marker in contents.markers:
        if marker.path:
            own_markers[by_path.get(marker.path) or by_real_path.get(marker.real_path or marker.path)].append(marker)
    others, keys = _OtherShards(own_markers[None]), {marker.key for marker in contents.markers}

    for shard in shards:
        own = own_markers[shard.source]
        stamped = next((m for m in own if m.digest and (m.size, m.changed) == (shard.size, shard.changed)), None)
        file = _File(shard.path, shard.format, shard.compression, shard.size, stamped)
        taken = others.take_those_replaced_by(file)
        plan.moved += [(marker.path, shard.source) for marker in taken]
        replaced = own + taken
        usable = (m for m in replaced if m.is_whole(contents.parts) and _reads_the_same(shard, m, options))
        current = (
            None if encode_all else next((m for m in usable if m is stamped or file.match(m) is _Match.SAME), None)
        )
        if current:
            plan.unchanged += 1
            plan.redundant += [marker for marker in replaced if marker is not current]
            seen: dict[str, Any] = {
                "path": shard.source,
                "real_path": storage.printable(shard.real_path),
                "size": shard.size,
            }
            if (restamped := current._replace(**seen, changed=shard.stamp, length=_length_of(current))) != current:
                plan.restamped.append(restamped)
        elif replaced:
            plan.changed.append(shard)
            plan.targets[shard.source] = Target(replaced[0].key, tuple(marker.key for marker in replaced[1:]))
        else:
            key = key_for(shard.source)
            while key in keys:  # A shard that once had this path has moved, and has taken the key along.
                key = key_for(key)
            plan.new.append(shard)
            plan.targets[shard.source] = Target(key, is_new=True)
    plan.absent = list(others.left.values())
    return plan


@dataclass
class _File:
    """A file that is compared with shards. It is read only as far as a comparison needs."""

    path: str
    format: str
    compression: str | None
    size: int
    known_as: Marker | None = None  # If a marker describes the file as it is now, its hashes save reading the file.

    @cached_property
    def opening(self) -> bytes:
        with contextlib.suppress(*READ_ERRORS), self._open() as stream:
            return stream.read(OPENING)
        return b""

    @property
    def head(self) -> str:
        if self.known_as:
            return self.known_as.head
        return head_digest(self.opening, has_lines=self.format not in FORMATS or FORMATS[self.format].is_stream)

    def match(self, marker: Marker) -> _Match:
        """Whether the file's bytes are the shard's, or begin with the shard's."""
        length = _length_of(marker)
        if not marker.digest:
            return _Match.NONE
        if length is None:  # Format version 1 hashed a compressed file as it was stored.
            stored = _File(self.path, self.format, None, self.size)
            return stored.match(marker._replace(length=marker.size)) if self.size == marker.size else _Match.NONE
        if not self.compression and self.size < length:
            return _Match.NONE
        if marker.opening and length >= OPENING and self.known_as and self.known_as.opening not in ("", marker.opening):
            return _Match.NONE
        if marker.opening and opening_digest(self.opening[:length]) != marker.opening:
            return _Match.NONE
        # A read error is ignored here, because it is reported when the file is read for its records.
        with contextlib.suppress(*READ_ERRORS), self._open() as stream:
            if digest_of_prefix(stream, length, max(marker.slices, 1)) == marker.digest:
                return _Match.GROWN if stream.read(1) else _Match.SAME
        return _Match.NONE

    @contextlib.contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        with storage.open_to_read(self.path) as stored:
            yield unpacked(stored, self.compression)


class _OtherShards:
    """The shards whose paths are not among this run's files."""

    def __init__(self, markers: list[Marker]) -> None:
        self.left = {marker.key: marker for marker in markers}
        # These indexes narrow down which shards a file is compared with.
        self._by_head: dict[str, list[Marker]] = defaultdict(list)
        self._by_name_or_size: dict[str | int, list[Marker]] = defaultdict(list)
        for marker in markers:
            if marker.counts["records"]:
                self._by_head[marker.head].append(marker)
                self._by_name_or_size[without_compression_suffix(marker.path)].append(marker)
                if _length_of(marker) is None:
                    self._by_name_or_size[marker.size].append(marker)

    def take_those_replaced_by(self, file: _File) -> list[Marker]:
        if not self.left or not self._by_head:
            return []
        name = without_compression_suffix(storage.printable(file.path))
        candidates = self._by_head.get(file.head, []) + self._by_name_or_size.get(name, [])
        candidates += self._by_name_or_size.get(file.size, [])
        return [self.left.pop(m.key) for m in candidates if m.key in self.left and _is_replaced_by(m, file)]


def _is_replaced_by(marker: Marker, file: _File) -> bool:
    """Whether `file` replaces the shard of this marker, which was read from another path."""
    length = _length_of(marker)
    own_length = file.known_as.length if file.known_as else None if file.compression else file.size
    if None not in (length, own_length) and own_length != length and _is_untouched(marker):
        return False  # The file cannot be equal, and the shard's path still holds its bytes, so nothing need be read.
    match = file.match(marker)
    if match is _Match.NONE and length is None:
        # Format version 1 did not hash a compressed file's unpacked bytes. So only the names can show that the file was
        # unpacked in place, as from a.txt.gz to a.txt.
        is_renamed = without_compression_suffix(marker.path) == without_compression_suffix(storage.printable(file.path))
        return is_renamed and not storage.describe(marker.path)
    return match is _Match.SAME or (match is _Match.GROWN and not _is_still_at_its_path(marker))


def _is_untouched(marker: Marker) -> bool:
    return (now := storage.describe(marker.path)) is not None and (now.size, now.stamp) == (marker.size, marker.changed)


def _is_still_at_its_path(marker: Marker) -> bool:
    if not (there := storage.describe(marker.path)):
        return False
    file = _File(marker.path, marker.format, format_of(marker.path)[1], there.size)
    return _is_untouched(marker) or file.match(marker) is not _Match.NONE


def _length_of(marker: Marker) -> int | None:
    """How many unpacked bytes the shard had. Format version 1 did not record that for a compressed file."""
    return marker.size if marker.length is None and not format_of(marker.path)[1] else marker.length


def _reads_the_same(shard: Shard, marker: Marker, options: ReadOptions) -> bool:
    """Whether reading the file with these options would give the rows that the shard has."""
    if marker.edited or (marker.counts["rejects"] and marker.max_record_size < int(options.max_record_size)):
        return False
    # A file that was valid UTF-8 throughout stays UTF-8, whatever character encoding is given for the other files.
    is_surely_utf8 = marker.encoding == "utf-8" and not marker.counts["rejects"]
    # Up to version 0.2, every .json file was read as JSON Lines. One that has several such lines is still read so.
    is_lines = (marker.format, shard.format) == ("jsonl", "json") and marker.counts["records"] > 1
    is_same_format = is_lines or marker.format == format_label(shard.format, options)
    return is_same_format and (is_surely_utf8 or marker.encoding == options.encoding)
