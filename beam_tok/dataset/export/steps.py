"""The steps of an export, which run in threads or on Beam.

1. Scatter: each document gets a key, and goes to the bucket for its range of keys. A bucket fits in memory.
2. Assign: the buckets' sizes give each one its position in its split, and each file its buckets.
3. Write: each file's worker sorts those buckets by key, one at a time, and writes its stretch of them.

The order is that of the keys alone, so neither the number of buckets nor the runner changes the result. Without a
shuffle, a bucket is just some consecutive documents.
"""

import contextlib
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from beam_tok import progress, storage
from beam_tok.dataset.export import folder, megatron, packed
from beam_tok.dataset.export.documents import Documents, Piece, documents_of, open_pieces
from beam_tok.dataset.export.layout import Layout, Stretch
from beam_tok.dataset.export.source import Source, read_source
from beam_tok.dataset.parts import StagedFile, open_part, rows_in
from beam_tok.dataset.staging import clear_staging, new_staged_file
from beam_tok.errors import BeamTokError
from beam_tok.jit.threads import one_ahead
from beam_tok.options import ExportOptions
from beam_tok.training.executor import Collection, Executor

BUCKET_TOKENS = 1 << 23
SCATTER_SIZE = 48 << 20  # A worker gathers this many bytes of documents before it scatters them.
_DOCUMENT_TOKENS = 8  # A document's key, length and place in the order take about as much memory as this many ids.
_LAYOUTS: dict[str, Layout] = {"megatron": megatron, "packed": packed}
_SPLITS = ("train", "validation")


@dataclass(frozen=True)
class Export:
    dataset: str
    output: str
    staging: str
    options: ExportOptions


class _Bucket(NamedTuple):
    name: str  # This is the split's number and then the bucket's, written so that names sort in order.
    pieces: list[Piece]

    @property
    def split(self) -> str:
        return _SPLITS[int(self.name[0])]


class _File(NamedTuple):
    split: str
    stretch: Stretch
    buckets: list[tuple[int, list[Piece]]]  # Each bucket comes with its position.


def run_export(executor: Executor, export: Export, start: Collection) -> Collection:
    """Return a collection of one value: the contents of `_export.json`. `start` is a collection of any one element."""
    source = executor.flat_map("Check", lambda _start: [read_source(export.dataset, export.options)], start)
    tasks = executor.group("DealTasks", executor.flat_map("ListTasks", _list_tasks, source))
    pieces = executor.flat_map("Scatter", partial(_scatter, export.options, executor.spill), tasks)
    buckets = executor.flat_map("Store", partial(_store, export.staging), executor.group("ByBucket", pieces))
    layout = executor.combine("Assign", partial(_assign, export.options), source, buckets)
    files = executor.group("DealFiles", executor.flat_map("ListFiles", _list_files, layout))
    written = executor.flat_map("Write", partial(_write, export), files)
    return executor.combine("Publish", partial(_publish, export), layout, written)


def _list_tasks(source: Source) -> Iterator[tuple[str, tuple[int, list[str], int]]]:
    buckets = 1 + (source.tokens + _DOCUMENT_TOKENS * source.records) // BUCKET_TOKENS
    return ((str(number), (number, paths, buckets)) for number, paths in enumerate(source.tasks))


def _scatter(options: ExportOptions, spill: str | None, task: tuple[str, Iterable[Any]]) -> Iterator[tuple[str, Piece]]:
    ((number, paths, buckets),) = task[1]
    for batch, (documents, is_validation) in enumerate(_read_documents(paths, options)):
        is_shuffled = options.shuffle is not None
        targets = ((documents.keys >> 32) * buckets >> 32).astype(np.int64) * is_shuffled + is_validation * buckets
        order = np.argsort(targets, kind="stable")
        used, firsts = np.unique(targets[order], return_index=True)
        parts = (documents.take(order) if len(used) > 1 else documents).cut(firsts[1:])
        for target, piece in zip(used.tolist(), _to_pieces((number, batch), parts, spill), strict=True):
            split, bucket = divmod(target, buckets)
            yield f"{split}-{bucket:09}" + ("" if is_shuffled else f"-{number:09}-{batch:09}"), piece


def _read_documents(paths: list[str], options: ExportOptions) -> Iterator[tuple[Documents, np.ndarray]]:
    columns, size = ["token_ids", *(() if options.shuffle is None else ("source", "id"))], 0
    held: list[tuple[Documents, np.ndarray]] = []

    def joined() -> tuple[Documents, np.ndarray]:
        documents, is_validation = zip(*held, strict=True)
        held.clear()
        return Documents.joined(documents), np.concatenate(is_validation)

    for path in paths:
        for rows in _rows_of(path, columns):
            held.append(documents_of(rows, options))
            size += sum(array.nbytes for array in held[-1][0])
            progress.advance("tokens", len(held[-1][0].ids))
            if size >= SCATTER_SIZE:
                yield joined()
                size = 0
    if held:
        yield joined()


def _rows_of(path: str, columns: list[str]) -> Iterator[Any]:
    with open_part(path) as parquet:
        yield from rows_in(parquet, columns)


def _to_pieces(order: tuple[int, int], parts: list[Documents], spill: str | None) -> Iterator[Piece]:
    """On a cluster a piece holds its bytes. Locally it names a temp file, so that it takes no memory."""
    path, start = f"{spill}/{uuid.uuid4().hex}", 0
    if spill:
        with storage.naming(path), open(path, "wb") as file:
            file.writelines(array.data for part in parts for array in part)
    for part in parts:
        store = path if spill else b"".join(array.data for array in part)
        piece = Piece(
            order, store, start, len(part.keys), len(part.ids), part.ids.dtype.name, int((part.lengths == 0).sum())
        )
        start += piece.size
        yield piece


def _store(staging: str, group: tuple[str, Iterable[Piece]]) -> Iterator[_Bucket]:
    """Give a bucket's pieces a place from which a file's worker can read them. Local pieces have one already."""
    pieces = sorted(group[1], key=lambda piece: piece.order)
    if isinstance(pieces[0].store, bytes):
        whole = Documents.joined(map(Piece.unpack, pieces))
        with contextlib.closing(new_staged_file(staging, "bucket")) as file:
            for array in whole:
                file.write(array.view(np.uint8).data)
        empty = sum(piece.empty for piece in pieces)
        pieces = [Piece((0, 0), file.path, 0, len(whole.keys), len(whole.ids), whole.ids.dtype.name, empty)]
    yield _Bucket(group[0], pieces)


def _assign(
    options: ExportOptions, sources: list[Source], buckets: list[_Bucket]
) -> tuple[dict[str, Any], list[_File]]:
    """Return the index, which lists no files yet, and what each file is made from."""
    (source,), layout = sources, _LAYOUTS[options.to]
    pieces = [piece for bucket in buckets for piece in bucket.pieces]
    if (sum(p.documents for p in pieces), sum(p.tokens for p in pieces)) != (source.records, source.tokens):
        raise BeamTokError("the dataset's parts do not hold the rows that its markers count: run beam-tok verify on it")
    fits_16_bits = options.to == "megatron" and all(piece.id_type == "uint16" for piece in pieces)
    id_type, splits, files = "uint16" if fits_16_bits else "int32", {}, []
    for split in _SPLITS[: 2 if options.validation else 1]:
        own = [bucket.pieces for bucket in sorted(buckets) if bucket.split == split]
        counts = [(sum(p.documents - p.empty for p in bucket), sum(p.tokens for p in bucket)) for bucket in own]
        edges = np.cumsum([0, *(layout.size_of(*count, id_type) for count in counts)])
        splits[split] = {"documents": sum(count[0] for count in counts), "tokens": sum(count[1] for count in counts)}
        if options.length:
            splits[split]["rows"], splits[split]["left_over"] = divmod(splits[split]["tokens"], options.length)
        for stretch in layout.stretches(int(edges[-1]), id_type, options):
            first, last = np.searchsorted(edges, stretch.start, "right") - 1, np.searchsorted(edges, stretch.stop)
            files.append(_File(split, stretch, [(int(edges[n]), own[n]) for n in range(first, last)]))
    if not any(file.split == "train" for file in files):
        raise BeamTokError(f"the train split has only {splits['train']['tokens']:,} tokens, too few to fill any file")
    about = {name: getattr(source.settings, name) for name in ("tokenizer", "bos", "eos")}
    index = {"format_version": folder.FORMAT_VERSION, **about, "options": asdict(options), "id_type": id_type}
    return index | {"empty_documents": sum(piece.empty for piece in pieces), "splits": splits}, files


def _list_files(layout: tuple[dict[str, Any], list[_File]]) -> Iterator[tuple[str, _File]]:
    return ((f"{number:09}", file) for number, file in enumerate(layout[1]))


def _write(export: Export, group: tuple[str, Iterable[_File]]) -> Iterator[tuple[str, str, dict[str, StagedFile]]]:
    options, (file,) = export.options, group[1]

    def in_order(pieces: list[Piece]) -> Documents:
        documents = open_pieces(pieces)
        progress.advance("tokens", len(documents.ids))
        if options.shuffle is None and documents.lengths.all():
            return documents
        order = np.arange(len(documents.keys)) if options.shuffle is None else np.argsort(documents.keys, kind="stable")
        return documents.take(order[documents.lengths[order] > 0])

    buckets = one_ahead((position, in_order(pieces)) for position, pieces in file.buckets)
    if staged := _LAYOUTS[options.to].write(buckets, file.stretch, options, export.staging):
        yield group[0], file.split, staged


def _publish(export: Export, layouts: list[Any], written: list[Any]) -> dict[str, Any]:
    index, staged, splits = layouts[0][0], dict[str, StagedFile](), {}
    for split, counts in index["splits"].items():
        own = [files for _, name, files in sorted(written) if name == split]
        named = {
            f"{split}-{n:05}-of-{len(own):05}.{suffix}": file
            for n, files in enumerate(own)
            for suffix, file in files.items()
        }
        splits[split] = counts | {
            "files": {name: {"size": f.size, "checksum": f.checksum} for name, f in named.items()}
        }
        staged |= named
    folder.publish(export.output, index := index | {"splits": splits}, staged)
    clear_staging(export.staging)
    return index
