"""Keeps compiled tokenizers on disk, so that a large tokenizer.json is parsed only once on a machine.

An entry holds arrays and JSON, never a pickle, so reading one cannot run code. Any entry may be deleted at any time.
"""

import contextlib
import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from beam_tok import storage

_ENTRIES_KEPT = 16


def read(key: str, classes: list[type]) -> Any:
    """The stored value, or None if there is no sound one. `classes` are the named tuples that it may hold."""
    by_name = {kind.__name__: kind for kind in classes}

    def rebuild(layout: Any) -> Any:
        if not isinstance(layout, dict):
            return layout
        if "array" in layout:
            return arrays[layout["array"]]
        members = [rebuild(member) for member in layout["members"]]
        return tuple(members) if layout["class"] == "tuple" else by_name[layout["class"]](*members)

    try:
        with np.load(path := _folder() / f"{key}.npz") as arrays:  # The zip format checks each array's CRC.
            value = rebuild(json.loads(arrays["layout"].tobytes()))
    except OSError, ValueError, LookupError, EOFError, RuntimeError, zipfile.BadZipFile:
        return None
    with contextlib.suppress(OSError):
        path.touch()  # The entries that were used longest ago are the first to go.
    return value


def write(key: str, value: Any) -> None:
    """`value` is made of tuples, arrays and JSON's plain values. Where nothing is writable, this does nothing."""
    arrays: dict[str, Any] = {}

    def describe(member: Any) -> Any:
        if isinstance(member, np.ndarray):
            arrays[name := str(len(arrays))] = member
            return {"array": name}
        if isinstance(member, tuple):
            return {"class": type(member).__name__, "members": list(map(describe, member))}
        return member

    layout, packed = json.dumps(describe(value)).encode(), io.BytesIO()
    np.savez(packed, layout=np.frombuffer(layout, np.uint8), **arrays)
    with contextlib.suppress(OSError, RuntimeError):
        storage.write(str(_folder() / f"{key}.npz"), packed.getvalue())
        entries = sorted(_folder().glob(f"{'[0-9a-f]' * 32}.npz"), key=lambda path: -path.stat().st_mtime)
        storage.remove(map(str, entries[_ENTRIES_KEPT:]))


def _folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "beam_tok", "tokenizers")
