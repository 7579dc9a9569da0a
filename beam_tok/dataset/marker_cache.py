"""Keeps copies of a dataset's markers in one object, so that a run on an object store need not fetch each of them.

A copy is used only if the listing shows that its marker still has the same version. So the cache may be stale, damaged
or deleted, and that only costs time.
"""

import contextlib
from collections.abc import Iterable
from typing import Any

from beam_tok import storage
from beam_tok.errors import BeamTokError

_FILE = "_cache.json"
# For each marker's path, this has its version and its contents, as this process has written or read them.
_copies: dict[str, tuple[str, Any]] = {}
_stored_versions: dict[str, dict[str, str]] = {}  # For each folder, this says what its cache file was seen to hold.


def remember(path: str, version: str, content: dict[str, Any]) -> None:
    if version:
        _copies[path] = version, content


def look_up(folder: str, markers: Iterable[storage.File]) -> dict[str, Any]:
    """The contents of those markers that have a current copy, by path."""
    if not storage.is_remote(folder):
        return {}
    versions = {file.path: file.version for file in markers if file.version}
    if versions and folder not in _stored_versions:
        _stored_versions[folder] = stored = {}
        with contextlib.suppress(BeamTokError, AttributeError, TypeError, ValueError):
            for name, (version, content) in storage.read_json(f"{folder}/{_FILE}").items():
                stored[name] = version
                if versions.get(path := f"{folder}/{name}") == version:
                    _copies[path] = version, content
    return {path: copy[1] for path, version in versions.items() if (copy := _copies.get(path)) and copy[0] == version}


def save(folder: str, markers: tuple[storage.File, ...]) -> None:
    """Bring the cache file up to date with a listing that nothing has changed since, and free this process's copies."""
    current = look_up(folder, markers)
    copies = {
        storage.name_of(file.path): (file.version, current[file.path]) for file in markers if file.path in current
    }
    if {name: copy[0] for name, copy in copies.items()} != _stored_versions.pop(folder, {}):
        storage.write_json(f"{folder}/{_FILE}", copies)
    for path in [path for path in list(_copies) if path.startswith(f"{folder}/")]:
        _copies.pop(path, None)
