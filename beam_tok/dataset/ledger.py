"""A dataset's ledger: the settings it was made with, and a marker for each shard in it.

A shard is done when its marker exists and so does every file that the marker lists.
"""

import json
import re
from typing import Any, NamedTuple

from beam_tok import storage
from beam_tok.errors import BeamTokError, require_format

FORMAT_VERSION = 1
SETTINGS_FILE, MANIFEST_FILE, SUCCESS_FILE = "_dataset.json", "_manifest.json", "_SUCCESS"
MARKERS, REJECTED = "_shards", "_rejected"
COUNTS = ("records", "tokens", "characters", "unk", "fallback", "rejects")

Settings = dict[str, Any]
_PART = re.compile(rf"({REJECTED}/)?part-(\d{{8}}T\d{{6}}Z-)?[0-9a-f]{{16}}-[0-9a-f]{{12}}-\d+\.(parquet|jsonl)")
_SETTING_NAMES = {
    "tokenizer": "tokenizer",
    "eos": "--eos setting",
    "columns": "set of kept columns",
    "text_field": "--text-field",
    "id_field": "--id-field",
    "record": "--record",
}


class Marker(NamedTuple):
    key: str
    source: str  # as its rows have it
    files: dict[str, int]  # sizes, by path within the dataset
    counts: dict[str, int]
    unknown: dict[str, int]  # the commonest characters outside the alphabet
    # The rest describe the input file, where there is one.
    path: str = ""  # where it was last seen
    size: int = 0
    changed: float | None = None  # None where a later change might not show in the file's timestamp
    head: str = ""
    digest: str = ""
    slices: int = 0
    format: str = ""
    encoding: str = ""
    max_record_size: int = 0

    def is_whole(self, listing: dict[str, int]) -> bool:
        return all(listing.get(name) == size for name, size in self.files.items())


class Contents(NamedTuple):
    parts: dict[str, int]  # as `list_parts` gives them
    markers: list[Marker]


def read_json(path: str) -> Any:
    data = storage.read(path)
    try:
        return None if data is None else json.loads(data)
    except ValueError as error:
        raise BeamTokError(f"{path} is damaged: {error}") from None


def write_json(path: str, content: Any, *, replace: bool = True) -> None:
    storage.write(path, json.dumps(content, ensure_ascii=False).encode() + b"\n", replace=replace)


def read_settings(dataset: str) -> Settings | None:
    path = f"{dataset}/{SETTINGS_FILE}"
    if (settings := read_json(path)) is not None:
        if not isinstance(settings, dict) or not {"format_version", *_SETTING_NAMES} <= settings.keys():
            raise BeamTokError(f"{path} is damaged: it lacks some settings")
        require_format(path, settings["format_version"], FORMAT_VERSION)
    return settings


def check_settings(dataset: str, wanted: Settings) -> bool:
    """Refuse a folder that rows made this way cannot join. Return whether it is a dataset already."""
    if (stored := read_settings(dataset)) is None:
        if storage.describe(dataset):
            raise BeamTokError(f"{dataset} is a file: a dataset needs a folder")
        stranger = next(storage.walk(dataset, lambda name: not name.startswith(("_", "."))), None)
        if stranger is None:
            return False
        if (stored := read_settings(dataset)) is None:  # another run may have begun it meanwhile
            raise BeamTokError(f"{dataset} is not a dataset, and holds {stranger.path}: choose an empty folder")
    for name, label in _SETTING_NAMES.items():
        # Until the input is read, kept columns are known by name alone.
        found = sorted(stored[name]) if isinstance(wanted.get(name), list) else stored[name]
        if name in wanted and wanted[name] != found:
            raise BeamTokError(
                f"{dataset} was made with another {label} ({json.dumps(found, ensure_ascii=False)}): "
                "match it, choose another folder, or pass --overwrite"
            )
    return True


def begin(dataset: str, settings: Settings) -> None:
    """Make the folder a dataset with these settings, unless it is one already."""
    if not check_settings(dataset, {}):
        content = {name: settings.get(name) for name in (*_SETTING_NAMES, "schema")}
        write_json(f"{dataset}/{SETTINGS_FILE}", {"format_version": FORMAT_VERSION} | content, replace=False)


def claim(dataset: str, wanted: Settings) -> None:
    """Start a run that writes rows made this way."""
    begin(dataset, wanted)
    check_settings(dataset, wanted)
    mark_unfinished(dataset)


def mark_unfinished(dataset: str) -> None:
    storage.remove([f"{dataset}/{SUCCESS_FILE}"])


def read_marker(dataset: str, key: str) -> Marker | None:
    try:
        marker = Marker(**read_json(f"{dataset}/{MARKERS}/{key}.json"))
    except (BeamTokError, TypeError):
        return None  # missing, or damaged: either way the shard is done again
    # These names get deleted, so an edited marker must not be able to name anything else.
    return marker if all(map(_PART.fullmatch, marker.files)) else None


def read_markers(dataset: str) -> list[Marker]:
    files = storage.walk(f"{dataset}/{MARKERS}", lambda name: not name.startswith("_"))
    keys = sorted(storage.name_of(file.path).removesuffix(".json") for file in files)
    return list(filter(None, storage.map_requests(lambda key: read_marker(dataset, key), keys, near=dataset)))


def write_marker(dataset: str, marker: Marker) -> None:
    write_json(f"{dataset}/{MARKERS}/{marker.key}.json", marker._asdict())


def list_parts(dataset: str) -> dict[str, int]:
    """The sizes of the published files, by path within the dataset."""
    files = storage.walk(dataset, lambda name: name == REJECTED or name.startswith("part-"))
    return {name: file.size for file in files if _PART.fullmatch(name := file.path[len(dataset) + 1 :])}


def read_contents(dataset: str) -> Contents:
    # Parts first: a marker is written before its parts, so a part that no marker then lists is obsolete.
    return Contents(list_parts(dataset), read_markers(dataset))


def remove_shard(dataset: str, marker: Marker) -> None:
    storage.remove(f"{dataset}/{name}" for name in [*marker.files, f"{MARKERS}/{marker.key}.json"])


def clear(dataset: str) -> None:
    """Remove a dataset's own files. Its settings go last, so that no row outlives them."""
    markers = (file.path for file in storage.walk(f"{dataset}/{MARKERS}"))
    mark_unfinished(dataset)
    storage.remove([*(f"{dataset}/{name}" for name in list_parts(dataset)), *markers])
    storage.remove(f"{dataset}/{name}" for name in (MANIFEST_FILE, SETTINGS_FILE))
