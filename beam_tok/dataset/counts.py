"""A folder of stored word counts: Parquet files of `word` and `count`, and `_counts.json`, written last."""

import uuid
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from beam_tok import storage
from beam_tok.dataset.ledger import read_json, write_json
from beam_tok.errors import BeamTokError, require_format

FORMAT_VERSION = 1
INDEX_FILE = "_counts.json"
_SCHEMA = pa.schema({"word": pa.string(), "count": pa.int64()})
_PREFIX = "counts-"


def holds_counts(folder: str) -> bool:
    return storage.describe(f"{folder}/{INDEX_FILE}") is not None


def counts_named(name: str) -> list[str]:
    """The folders of counts that an input names outright or by a glob. A folder's subfolders are not searched."""
    if holds_counts(name):
        return [storage.canonical(name)]
    matches = storage.match(f"{name}/{INDEX_FILE}") if any(wildcard in name for wildcard in "*?[") else []
    return sorted(storage.canonical(path.removesuffix(INDEX_FILE)) for path, _ in matches)


def read_index(folder: str) -> dict[str, Any]:
    path = f"{folder}/{INDEX_FILE}"
    if (index := read_json(path)) is None:
        raise BeamTokError(f"no counts at {folder}: expected a folder that holds {INDEX_FILE}")
    if not isinstance(index, dict) or not {"format_version", "splitting", "corpus", "files"} <= index.keys():
        raise BeamTokError(f"{path} is damaged: it lacks some fields")
    require_format(path, index["format_version"], FORMAT_VERSION)
    return index


def read_part(path: str) -> Iterator[pa.RecordBatch]:
    try:
        with storage.open_to_read(path) as file:
            for rows in pq.ParquetFile(file, page_checksum_verification=True).iter_batches(1 << 17, use_threads=False):
                rows = rows.select(_SCHEMA.names).cast(_SCHEMA)
                rows.validate(full=True)
                if rows["word"].null_count or rows["count"].null_count:
                    raise ValueError("it holds nulls")
                yield rows
    except (pa.ArrowException, OSError, LookupError, ValueError) as error:
        raise BeamTokError(f"{path} cannot be read, or is damaged: {error}") from None


def check_target(folder: str, *, overwrite: bool) -> None:
    if holds_counts(folder) and not overwrite:
        raise BeamTokError(f"{folder} already holds counts: choose another folder, or pass --overwrite")
    stranger = next(storage.walk(folder, lambda name: not name.startswith(("_", ".", _PREFIX))), None)
    if stranger or storage.describe(folder):
        raise BeamTokError(f"{folder} holds other files: choose an empty folder")


def stage_part(staging: str, words: pa.Array, counts: Any) -> str:
    path = f"{staging}/{uuid.uuid4().hex}"
    with storage.open_to_write(path) as file:
        table = pa.table([words, counts], _SCHEMA)
        settings = {"use_dictionary": ["count"], "write_statistics": False, "write_page_checksum": True}
        pq.write_table(table, file, compression="zstd", **settings)
    return path


def publish(folder: str, staged: list[str], about: dict[str, Any]) -> None:
    """Safe to repeat. Until the index is written, the folder is refused as counts rather than read in part."""
    names = {path: f"{_PREFIX}{storage.name_of(path)}.parquet" for path in sorted(staged)}
    old = storage.walk(folder, lambda name: name.startswith(_PREFIX))
    wanted = set(names.values())
    storage.remove([f"{folder}/{INDEX_FILE}", *(file.path for file in old if storage.name_of(file.path) not in wanted)])
    for path, name in names.items():
        if storage.describe(path):
            storage.move(path, f"{folder}/{name}")
    write_json(f"{folder}/{INDEX_FILE}", {"format_version": FORMAT_VERSION, **about, "files": list(names.values())})
