"""A dataset's ledger: a marker for each shard, which lists the shard's parts and describes the file they came from."""

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import xxhash

from beam_tok import storage
from beam_tok.dataset import marker_cache
from beam_tok.errors import BeamTokError

MANIFEST_FILE, SUCCESS_FILE = "_manifest.json", "_SUCCESS"
MARKERS, REJECTED = "_shards", "_rejected"
COUNTS = ("records", "tokens", "characters", "unk", "fallback", "rejects", "with_specials")

_KEY = r"(?P<key>(?:\d{8}T\d{6}Z-)?[0-9a-f]{16})"  # A stream's keys start with the time of their window.
_GENERATION = r"(?:-g(?P<generation>\d+))?"
_MARKER_NAME = re.compile(rf"{_KEY}{_GENERATION}\.json")
_PART_NAME = re.compile(
    rf"(?:{REJECTED}/)?part-{_KEY}-(?P<version>[0-9a-f]{{12}})-(?P<number>\d+)(?:-of-(?P<of>\d+))?{_GENERATION}"
    r"\.(?P<kind>parquet|jsonl)"
)
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
_STAGED_NAME = re.compile(r"_tmp/[0-9a-f]{32}/[0-9a-f]{32}-\w+")


class PartName(NamedTuple):
    key: str
    version: str  # This is a hash of all the shard's parts, so that equal names mean equal bytes.
    number: int
    of: int  # The shard has this many parts of this kind. It is 0 for a name from format version 1.
    generation: int
    kind: str  # This is "parquet" for rows, and "jsonl" for rejects.

    @staticmethod
    def parse(name: str) -> PartName | None:
        if not (match := _PART_NAME.fullmatch(name)):
            return None
        numbers = {field: int(match[field] or 0) for field in ("number", "of", "generation")}
        return PartName(key=match["key"], version=match["version"], kind=match["kind"], **numbers)

    def __str__(self) -> str:
        folder = f"{REJECTED}/" if self.kind == "jsonl" else ""
        numbers = f"{self.number:05}" + (f"-of-{self.of:05}" if self.of else "")
        return f"{folder}part-{self.key}-{self.version}-{numbers}{_suffix(self.generation)}.{self.kind}"


class Marker(NamedTuple):
    """schemas/marker.schema.json describes each field."""

    key: str
    source: str  # The shard's rows have this name in their `source` column.
    files: dict[str, int]  # This maps each part's path within the dataset to its size.
    counts: dict[str, int]
    unknown: dict[str, int]
    checksums: dict[str, str] = {}  # noqa: RUF012
    tokenizer: str = ""
    generation: int = 0
    # These say what is left to do if a run is killed just after it has written the marker.
    staged: dict[str, str] = {}  # noqa: RUF012
    replaces: tuple[str, ...] = ()
    removed: bool = False
    # The rest describe the input file, if the shard has one.
    path: str = ""
    real_path: str = ""
    size: int = 0
    changed: float | str | None = None
    length: int | None = None
    head: str = ""
    opening: str = ""
    digest: str = ""
    slices: int = 0
    format: str = ""
    encoding: str = ""
    max_record_size: int = 0
    edited: bool = False

    def is_whole(self, parts: dict[str, int]) -> bool:
        return all(parts.get(name) == size for name, size in self.files.items())

    @property
    def is_from_version_1(self) -> bool:
        """Whether format version 1 wrote this shard.

        It used a Parquet encoding that Spark and DuckDB 1.4 cannot read.
        """
        return bool(self.counts["records"]) and not self.checksums


class Contents(NamedTuple):
    parts: dict[str, int]  # This maps each published part's path within the dataset to its size.
    markers: list[Marker]
    damaged: dict[str, str]  # This maps the path of each unreadable marker to the error message.
    listed: tuple[storage.File, ...] = ()  # These are the markers' files, as they were listed.


def key_for(name: str) -> str:
    return xxhash.xxh3_64_hexdigest(storage.printable(name).encode())


def version_of(checksums: Iterable[str]) -> str:
    """The hash of a shard's contents that is part of each of its parts' names."""
    return xxhash.xxh3_64_hexdigest("".join(sorted(checksums)).encode())[:12]


def marker_path(dataset: str, key: str, generation: int) -> str:
    return f"{dataset}/{MARKERS}/{key}{_suffix(generation)}.json"


def identify_marker(path: str) -> tuple[str, int] | None:
    """The key and the generation in a marker's name."""
    match = _MARKER_NAME.fullmatch(storage.name_of(path))
    return (match["key"], int(match["generation"] or 0)) if match else None


def read_marker(dataset: str, key: str, generation: int) -> Marker | None:
    path = marker_path(dataset, key, generation)
    if (data := storage.read(path)) is None:
        return None
    try:
        return _checked(json.loads(data), key, generation)
    except _DAMAGE as error:
        raise BeamTokError(f"{path} is damaged ({error})") from None


def write_marker(dataset: str, marker: Marker) -> None:
    storage.write_json(marker_path(dataset, marker.key, marker.generation), marker._asdict())


def create_marker(dataset: str, marker: Marker) -> bool:
    """Write a marker unless its shard has one. Return whether it was written."""
    path = marker_path(dataset, marker.key, marker.generation)
    if version := storage.write_json(path, marker._asdict(), replace=False):
        marker_cache.remember(path, version, marker._asdict())
    return version is not None


def list_markers(dataset: str) -> tuple[storage.File, ...]:
    return tuple(sorted(file for file in storage.files_in(f"{dataset}/{MARKERS}") if identify_marker(file.path)))


def list_parts(dataset: str) -> dict[str, int]:
    files = (file for folder in (dataset, f"{dataset}/{REJECTED}") for file in storage.files_in(folder))
    return {name: file.size for file in files if _PART_NAME.fullmatch(name := file.path[len(dataset) + 1 :])}


def read_contents(dataset: str) -> Contents:
    """The parts and markers of every generation."""
    # The parts are listed first. A marker is written before its parts, so each listed part's marker will be found.
    contents = Contents(list_parts(dataset), [], {}, list_markers(dataset))
    cached, unread = marker_cache.look_up(f"{dataset}/{MARKERS}", contents.listed), []
    for file in contents.listed:
        try:
            contents.markers.append(_checked(cached[file.path], *identify_marker(file.path)))  # type: ignore[misc]
        except _DAMAGE:
            unread.append(file)

    def read(file: storage.File) -> Marker | None:
        try:
            marker = read_marker(dataset, *identify_marker(file.path))  # type: ignore[misc]
        except BeamTokError as error:
            contents.damaged[file.path] = str(error)
            return None
        if marker and storage.is_remote(dataset):
            marker_cache.remember(file.path, file.version, marker._asdict())
        return marker

    contents.markers.extend(filter(None, storage.map_requests(read, unread, near=dataset)))
    contents.markers.sort(key=lambda marker: (marker.key, marker.generation))
    return contents


def write_success(dataset: str, staging: str) -> None:
    """Mark the dataset as whole. The file names the run that did so, by the name of that run's staging folder."""
    storage.write(f"{dataset}/{SUCCESS_FILE}", f"{storage.name_of(staging)}\n".encode())


def has_succeeded(dataset: str, staging: str) -> bool:
    """Whether the run with this staging folder wrote the present `_SUCCESS`."""
    return (storage.read(f"{dataset}/{SUCCESS_FILE}") or b"").strip() == storage.name_of(staging).encode()


def withdraw_success(dataset: str) -> None:
    storage.remove([f"{dataset}/{SUCCESS_FILE}"])


def _suffix(generation: int) -> str:
    return f"-g{generation}" if generation else ""


def _checked(content: dict[str, Any], key: str, generation: int) -> Marker:
    marker = Marker(**content)
    marker = marker._replace(counts={"with_specials": 0} | marker.counts, replaces=tuple(marker.replaces))
    numbers = [*(marker.counts[name] for name in COUNTS), *marker.files.values(), *marker.unknown.values()]
    numbers += [marker.size, marker.length or 0, marker.slices, marker.max_record_size]
    if not all(type(number) is int and number >= 0 for number in numbers):
        raise ValueError("a count is negative, or is not a whole number")
    texts = [marker.source, marker.path, marker.real_path, marker.head, marker.tokenizer, *marker.checksums.values()]
    if not all(type(text) is str for text in texts):
        raise ValueError("a path or a hash is not text")
    # The files that a marker names get moved and removed, so it must not be able to name any but its own.
    is_own = (marker.key, marker.generation) == (key, generation)
    is_own &= all((match := _PART_NAME.fullmatch(name)) and match["key"] == key for name in marker.files)
    is_own &= all(name in marker.files and _STAGED_NAME.fullmatch(path) for name, path in marker.staged.items())
    if not is_own or not all(re.fullmatch(_KEY, other) for other in marker.replaces):
        raise ValueError("it names files that are not its own")
    # Only a marker that `verify --repair` has rebuilt around a lost part can lack some of the checksums.
    if marker.checksums and marker.checksums.keys() == marker.files.keys():
        version = version_of(marker.checksums.values())
        if not all(f"-{version}-" in name for name in marker.files):
            raise ValueError("its checksums are not those that its parts were named for")
    if marker.counts["records"] and not marker.files:
        raise ValueError("it counts records, but lists no parts")
    return marker
