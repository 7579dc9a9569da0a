"""Reads a slice of any shard as batches, and accounts for every record in it."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tok import progress, storage
from beam_tok.corpus.batch import Batch, Parsed, Receipt, Reject, too_large
from beam_tok.corpus.columns import Types, common_types
from beam_tok.corpus.digests import Digesting
from beam_tok.corpus.formats.jsonl import JsonLines
from beam_tok.corpus.formats.lines import Lines, LongLine, decoded, read_lines
from beam_tok.corpus.formats.parquet import parquet_types, read_parquet
from beam_tok.corpus.formats.plain_text import parse_passages, parse_text_lines
from beam_tok.corpus.shards import UNSUPPORTED, Slice
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions
from beam_tok.text.texts import BATCH_SIZE

_READ_ERRORS = (OSError, pa.ArrowException, BeamTokError, UnicodeError)


def read_slice(piece: Slice, options: ReadOptions, kept: Types, *, digest: bool) -> Iterator[Batch]:
    """The last batch has the receipt. A damaged file does not raise: the receipt tells of it."""
    shard = piece.shard
    schema = pa.schema({"id": pa.string(), "text": pa.string(), "source": pa.string()} | kept)
    settings = options.row_settings | {
        name: getattr(options, name) for name in ("encoding", "max_record_size", "max_reject_rate")
    }
    receipt, number, own_ids, reported = Receipt(), 0, 0, piece.start
    tail: tuple[pa.RecordBatch, tuple[Reject, ...]] | None = None
    try:
        with storage.open_to_read(shard.path) as stored:
            file: Any = Digesting(stored, piece, hashing=digest)
            for parts, is_last in _grouped(_parse(file, piece, options, kept)):
                own_ids += sum(len(ids) - ids.null_count for part in parts if (ids := part.columns.get("id")))
                records = _assemble(parts, shard.source, schema)
                rejects = tuple(
                    Reject(shard.source, at, _reworded(why, options), raw)
                    for part in parts
                    for at, why, raw in part.rejects
                )
                receipt = receipt.then(Receipt(len(records), len(rejects), _first(rejects, shard.format)))
                reached = min(max(file.tell(), reported), piece.stop)
                progress.advance("bytes", reached - reported)
                reported = reached
                if is_last:
                    tail = records, rejects
                else:
                    yield Batch(records, rejects, piece, number, settings=settings)
                    number += 1
            receipt = receipt._replace(digests=(file.digest(),))
        if options.id_field != "id" and shard.format != "text" and receipt.records and not (own_ids or piece.number):
            raise BeamTokError(f"no record has the field {options.id_field!r} that --id-field names")
    except _READ_ERRORS as error:
        cause = error if isinstance(error, BeamTokError) else f"it cannot be read, or is damaged: {error}"
        receipt = receipt._replace(failure=str(cause))
    progress.advance("bytes", piece.stop - reported)
    records, rejects = tail or (pa.RecordBatch.from_pylist([], schema), ())
    yield Batch(records, rejects, piece, number, receipt, settings=settings)


def survey_slice(piece: Slice, options: ReadOptions) -> Types:
    """The types of the kept columns that this slice has."""
    found: Types = {}
    try:
        with storage.open_to_read(piece.shard.path) as file:
            if piece.shard.format == "parquet":
                found = parquet_types(file)
            elif piece.shard.format == "jsonl":
                parser = JsonLines(options, dict.fromkeys(options.keep_columns, pa.null()))
                for block in _blocks(file, piece, options):
                    if isinstance(block, Lines):
                        found = common_types([found, parser.survey(block)])
    except _READ_ERRORS:
        pass  # reading will report it
    found["text"] = pa.string()
    return {name: found[name] for name in options.keep_columns if name in found}


def _blocks(file: BinaryIO, piece: Slice, options: ReadOptions) -> Iterator[Lines | LongLine]:
    if piece.shard.compression and not piece.shard.size:
        raise BeamTokError("it is cut short: even an empty archive has some bytes")
    stream = decoded(file, piece.shard.compression, options.encoding)
    stop = piece.stop if piece.number < piece.of - 1 else None
    return read_lines(stream, piece.start, stop, int(options.max_record_size))


def _parse(file: BinaryIO, piece: Slice, options: ReadOptions, kept: Types) -> Iterator[Parsed]:
    limit = int(options.max_record_size)
    if not piece.shard.format:
        raise BeamTokError(f"it is {UNSUPPORTED}")
    if piece.shard.format == "parquet":
        yield from read_parquet(file, piece, options, kept)
    elif piece.shard.format == "text" and options.record != "line":
        yield from parse_passages(_blocks(file, piece, options), at_blank_lines=options.record != "file", limit=limit)
    else:
        parse = JsonLines(options, kept).parse if piece.shard.format == "jsonl" else parse_text_lines
        for block in _blocks(file, piece, options):
            if isinstance(block, Lines):
                yield parse(block)
            else:
                reject = (block.position, too_large(limit), block.head)
                yield Parsed({"text": pa.array([], pa.string())}, np.empty(0, np.int64), [reject])


def _grouped(parts: Iterator[Parsed]) -> Iterator[tuple[list[Parsed], bool]]:
    """Long lines and Parquet's row groups make small parts; put them together. The flag marks a short last group."""
    group, size = [], 0
    for part in parts:
        group.append(part)
        size += sum(column.nbytes for column in part.columns.values()) + sum(len(r[2]) + 64 for r in part.rejects)
        if size >= BATCH_SIZE // 2:
            yield group, False
            group, size = [], 0
    if group:
        yield group, True


def _assemble(parts: list[Parsed], source: str, schema: pa.Schema) -> pa.RecordBatch:
    positions = np.concatenate([part.positions for part in parts])
    columns = {"source": pa.repeat(pa.scalar(source, pa.string()), len(positions))}
    for field in schema:
        if field.name != "source":
            pieces = [part.columns.get(field.name) or pa.nulls(len(part.positions), field.type) for part in parts]
            columns[field.name] = pieces[0] if len(pieces) == 1 else pa.concat_arrays(pieces)
    if columns["id"].null_count:
        places = pc.binary_join_element_wise(columns["source"], pa.array(positions).cast(pa.string()), ":")
        columns["id"] = pc.coalesce(columns["id"], places)
    return pa.record_batch([columns[name] for name in schema.names], schema)


def _reworded(reason: str, options: ReadOptions) -> str:
    """Parsers see only UTF-8, whatever the file's encoding was."""
    return reason if options.encoding == "utf-8" else reason.replace("valid UTF-8", f"valid {options.encoding}")


def _first(rejects: tuple[Reject, ...], file_format: str) -> str:
    place = "row" if file_format == "parquet" else "byte"
    return f"at {place} {rejects[0].position}: {rejects[0].reason}" if rejects else ""
