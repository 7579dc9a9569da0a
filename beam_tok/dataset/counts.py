"""A folder of stored word counts: Parquet files of `word` and `count`, and `_counts.json`, which lists them."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beam_tok import storage
from beam_tok.corpus.finding import WILDCARD, match_files
from beam_tok.dataset.staging import new_staged_file
from beam_tok.errors import BeamTokError, require_format

FORMAT_VERSION = 1
INDEX_FILE = "_counts.json"
MAX_COUNT = 2**63 // (10_000 * 1000)  # A count must still fit in 64 bits once it has the largest weight.
_SCHEMA = pa.schema({"word": pa.string(), "count": pa.int64()})
_PART_NAME = re.compile(r"counts-[0-9a-f]{32}\.parquet")
_MARK = {b"beam_tok.counts": b"1"}


def holds_counts(folder: str) -> bool:
    return storage.describe(f"{folder}/{INDEX_FILE}") is not None


def counts_named(name: str) -> list[str]:
    """The folders of counts that an input names, as a path or as a glob. Subfolders are not searched."""
    if holds_counts(name):
        return [storage.canonical(name)]
    indexes = match_files(f"{name}/{INDEX_FILE}") if WILDCARD.search(name) else ()
    return sorted(storage.canonical(file.path.removesuffix(INDEX_FILE)) for file in indexes)


def read_index(folder: str) -> dict[str, Any]:
    path = f"{folder}/{INDEX_FILE}"
    if (index := storage.read_json(path)) is None:
        raise BeamTokError(f"no counts at {folder}: expected a folder that holds {INDEX_FILE}")
    kinds = {"format_version": int, "splitting": dict, "corpus": dict, "files": list}
    if not isinstance(index, dict) or not all(isinstance(index.get(name), kind) for name, kind in kinds.items()):
        raise BeamTokError(f"{path} is damaged: it lacks some fields")
    require_format(path, index["format_version"], FORMAT_VERSION)
    if not all(isinstance(total, int) and total >= 0 for total in index["corpus"].values()):
        raise BeamTokError(f"{path} is damaged: a total is negative, or is not a whole number")
    return index


def read_part(path: str) -> Iterator[pa.RecordBatch]:
    try:
        with storage.open_to_read(path) as file:
            for rows in pq.ParquetFile(file, page_checksum_verification=True).iter_batches(1 << 17, use_threads=False):
                yield checked(rows)
    except (pa.ArrowException, OSError, LookupError, ValueError) as error:
        raise BeamTokError(f"{path} cannot be read, or is damaged: {error}") from None


def checked(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Validate rows of `word` and `count`, and drop those with an empty word or a count of zero."""
    rows = rows.select(_SCHEMA.names).cast(_SCHEMA)
    rows.validate(full=True)
    if rows["word"].null_count or rows["count"].null_count:
        raise BeamTokError("a word or a count is null")
    for extreme in pc.min_max(rows["count"]).as_py().values():
        if not 0 <= (extreme or 0) <= MAX_COUNT:
            raise BeamTokError(f"a count is {extreme:,}, and counts must be from 0 to {MAX_COUNT:,}")
    return rows.filter(pc.and_(pc.greater(rows["count"], 0), pc.not_equal(rows["word"], "")))


def check_target(folder: str, *, overwrite: bool) -> None:
    if storage.describe(folder):
        raise BeamTokError(f"{folder} is a file: counts need a folder")
    if holds_counts(folder) and not overwrite:
        raise BeamTokError(f"{folder} already holds counts: choose another folder, or pass `overwrite`")
    ours = _own_parts(folder)
    for file in storage.walk(folder, lambda subfolder: not storage.name_of(subfolder).startswith(("_", "."))):
        if file.path not in ours and not storage.name_of(file.path).startswith(("_", ".")):
            raise BeamTokError(f"{folder} holds other files, such as {file.path}: choose an empty folder")


def stage_part(staging: str, words: pa.Array, counts: Any) -> str:
    with contextlib.closing(new_staged_file(staging, "counts")) as file:
        table = pa.table([words, counts], _SCHEMA.with_metadata(_MARK))
        settings = {"use_dictionary": ["count"], "write_statistics": False, "write_page_checksum": True}
        pq.write_table(table, pa.PythonFile(file, "w"), compression="zstd", **settings)
    return file.path


def publish(folder: str, staged: list[str], about: dict[str, Any]) -> None:
    """Move staged counts into the folder, and write its index.

    This is safe to repeat. Any earlier counts stay complete until the new index has replaced theirs.
    """
    names = {path: f"counts-{storage.name_of(path).removesuffix('-counts')}.parquet" for path in sorted(staged)}
    earlier = _own_parts(folder) - {f"{folder}/{name}" for name in names.values()}
    for path, name in names.items():
        if not storage.describe(f"{folder}/{name}"):
            storage.move(path, f"{folder}/{name}")
    storage.flush_folder(folder)
    index = {"format_version": FORMAT_VERSION, **about, "files": list(names.values())}
    storage.write_json(f"{folder}/{INDEX_FILE}", index)
    storage.flush_folder(folder)
    storage.remove(earlier)


def _own_parts(folder: str) -> set[str]:
    """The files in the folder that we certainly wrote, and so may remove.

    Either the index lists them, or a killed run left them and their Parquet footer has our mark.
    """
    listed = []
    with contextlib.suppress(BeamTokError):
        listed = read_index(folder)["files"]
    named = (file.path for file in storage.files_in(folder) if _PART_NAME.fullmatch(storage.name_of(file.path)))
    return {path for path in named if storage.name_of(path) in listed or _has_mark(path)}


def _has_mark(path: str) -> bool:
    with contextlib.suppress(pa.ArrowException, OSError), storage.open_to_read(path) as file:
        return pq.read_schema(file).metadata == _MARK
    return False
