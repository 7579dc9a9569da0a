"""An export's folder: its files, `_export.json`, which lists them, and `_SUCCESS`, which is written last."""

import re
from typing import Any

from beam_tok import storage
from beam_tok.dataset.ledger import SUCCESS_FILE
from beam_tok.dataset.parts import StagedFile
from beam_tok.dataset.settings import SETTINGS_FILE
from beam_tok.errors import BeamTokError, require_format

FORMAT_VERSION = 1
INDEX_FILE = "_export.json"
_FILE_NAME = re.compile(r"(train|validation)-\d+-of-\d+\.(bin|idx|parquet)")


def check_target(folder: str, dataset: str, *, overwrite: bool) -> None:
    """Refuse a folder that holds anything but an export. One that a killed export left may be used again."""
    if storage.describe(folder) or storage.describe(f"{folder}/{SETTINGS_FILE}"):
        raise BeamTokError(f"{folder} is a file or a dataset: an export needs a folder of its own")
    if folder.startswith(f"{dataset}/"):
        raise BeamTokError(f"{folder} is inside the dataset, whose readers would take its files for rows")
    ours = _listed_files(folder)
    for file in storage.walk(folder, lambda subfolder: not storage.name_of(subfolder).startswith(("_", "."))):
        name = file.path[len(folder) + 1 :]
        if name not in ours and not storage.name_of(name).startswith(("_", ".")):
            raise BeamTokError(f"{folder} holds other files, such as {file.path}: choose an empty folder")
    if storage.describe(f"{folder}/{SUCCESS_FILE}") and not overwrite:
        raise BeamTokError(f"{folder} already holds an export: choose another folder, or pass `overwrite`")


def publish(folder: str, index: dict[str, Any], staged: dict[str, StagedFile]) -> None:
    """Put the staged files in the place of any earlier export. This is safe to repeat, and to cut short."""
    index_path, success = f"{folder}/{INDEX_FILE}", f"{folder}/{SUCCESS_FILE}"
    if storage.read_json(index_path) != index:
        storage.remove([success])
        storage.remove(f"{folder}/{name}" for name in sorted(_listed_files(folder), reverse=True))
        storage.flush_folder(folder)
        storage.write_json(index_path, index)
    for name, file in sorted(staged.items()):  # Each .bin comes before its .idx.
        try:
            storage.move(file.path, f"{folder}/{name}")
        except OSError:  # Another try at this step may have moved it already.
            if not (moved := storage.describe(f"{folder}/{name}")) or moved.size != file.size:
                raise
    storage.flush_folder(folder)
    storage.write(success, b"\n")  # Some of Beam's file systems cannot write an empty file.


def _listed_files(folder: str) -> set[str]:
    """Only files that our index lists are ever removed, because other tools give their files the same names."""
    if (index := storage.read_json(path := f"{folder}/{INDEX_FILE}")) is None:
        return set()
    try:
        require_format(path, index["format_version"], FORMAT_VERSION)
        return {name for split in index["splits"].values() for name in split["files"] if _FILE_NAME.fullmatch(name)}
    except LookupError, TypeError, AttributeError:
        raise BeamTokError(f"{path} is damaged: choose an empty folder") from None
