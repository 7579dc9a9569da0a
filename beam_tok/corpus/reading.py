"""Reads a slice of any shard as batches, and accounts for every record in it."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tok import progress, storage
from beam_tok.corpus.batch import Batch, Parsed, Place
from beam_tok.corpus.columns import Survey, Types, merge_surveys
from beam_tok.corpus.digests import Digesting, head_digest, opening_digest
from beam_tok.corpus.formats import FORMATS
from beam_tok.corpus.opening import unpack_checked
from beam_tok.corpus.receipts import Receipt, Reject
from beam_tok.corpus.shards import Shard, Slice
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions
from beam_tok.text.texts import BATCH_SIZE

READ_ERRORS = (OSError, pa.ArrowException, BeamTokError, UnicodeError)
_HOPELESS_REJECTS = 100  # A file is given up if it opens with this many rejects and no good record.


def read_slice(
    piece: Slice, options: ReadOptions, kept: Types, *, digest: bool = False, give_up_early: bool = True
) -> Iterator[Batch]:
    """Yield the records of a slice in batches.

    A damaged file raises no error here. The last batch's receipt reports the damage, so that this file can fail without
    stopping the others.
    """
    shard = piece.shard
    schema = pa.schema({"id": pa.string(), "text": pa.string(), "source": pa.string()} | kept)
    number, records, rejects, reported, ending = 0, 0, 0, piece.start, Receipt()
    last = Batch(pa.RecordBatch.from_pylist([], schema))
    try:
        with storage.open_to_read(shard.stored) as stored:
            file: Any = unpack_checked(stored, shard.format, shard.compression)
            if digest:
                file = Digesting(file) if shard.compression else Digesting(file, piece.start, piece.stop)
            parsed = FORMATS[shard.format].reader.read(file, piece, options, kept)
            for parts, is_last in _in_batches(parsed, shard.source):
                batch = _assemble(parts, shard, schema)
                if is_last:
                    last = batch
                    break
                records, rejects = records + len(batch), rejects + len(batch.rejects)
                if give_up_early and not records and rejects >= _HOPELESS_REJECTS:
                    _refuse_hopeless_file(shard, options)
                    give_up_early = False
                reached = piece.stop if stored.closed else min(max(stored.tell(), reported), piece.stop)
                progress.advance("bytes", reached - reported)
                yield replace(batch, shard=shard, place=Place(piece.number, number, piece.of, False), reading=options)
                number, reported = number + 1, reached
            if isinstance(file, Digesting):
                ending = _describe_bytes(file, piece)
    except READ_ERRORS as error:
        cause = error if isinstance(error, BeamTokError) else f"it cannot be read, or is damaged: {error}"
        ending = Receipt(failure=str(cause))
    progress.advance("bytes", piece.stop - reported)
    place = Place(piece.number, number, piece.of, True)
    yield replace(last, receipt=last.receipt.then(ending), shard=shard, place=place, reading=options)


def survey_slice(piece: Slice, options: ReadOptions) -> Survey:
    """The types that this slice has for the kept columns."""
    found = Survey({"text": pa.string()} if "text" in options.keep_columns else {})
    # Reading the slice will meet the same error, and report it.
    with contextlib.suppress(*READ_ERRORS), piece.shard.open() as file:
        if piece.shard.size > BATCH_SIZE // 2:
            _refuse_hopeless_file(piece.shard, options)
        for survey in FORMATS[piece.shard.format].reader.survey(file, piece, options):
            found = merge_surveys([found, survey])
    return found


def _refuse_hopeless_file(shard: Shard, options: ReadOptions) -> None:
    """Fail at once on a mistake such as a wrong `text_field`, rather than after reading the whole file."""
    if options.max_reject_rate == 1:
        return
    rejects, first = 0, ""
    with shard.open() as file:
        for parsed in FORMATS[shard.format].reader.read(file, Slice(shard, 0, 1), options, {}):
            if len(parsed.positions):
                return
            if parsed.rejects:
                rejects, first = rejects + len(parsed.rejects), first or _first_reject(parsed)
            if rejects >= _HOPELESS_REJECTS:
                raise BeamTokError(f"none of its first {rejects:,} records can be read; the first, {first}")


def _describe_bytes(file: Digesting, piece: Slice) -> Receipt:
    digest, length = file.digest()
    receipt = Receipt(length=length, digests=(digest,))
    if piece.number:
        return receipt
    head = head_digest(file.opening, has_lines=FORMATS[piece.shard.format].is_stream)
    return receipt._replace(head=head, opening=opening_digest(file.opening))


def _in_batches(parts: Iterator[Parsed], source: str) -> Iterator[tuple[list[Parsed], bool]]:
    """Regroup a reader's output into groups of about one batch, by joining small pieces and splitting large ones.

    Each group comes with a flag, which is true for a final group that is short. The sizes allow for the file's path,
    because each row will hold it in both `source` and `id`, and that can be far more than the row's text.
    """
    row_size = 2 * len(source.encode()) + 40
    most_rows = max(1, 2 * BATCH_SIZE // row_size)
    group, size = [], 0
    for whole in parts:
        for first in range(0, max(len(whole.positions), 1), most_rows):
            rows = slice(first, first + most_rows)
            columns = {name: column[rows] for name, column in whole.columns.items()}
            part = whole._replace(
                columns=columns, positions=whole.positions[rows], rejects=[] if first else whole.rejects
            )
            group.append(part)
            size += sum(column.nbytes for column in columns.values()) + row_size * len(part.positions)
            size += sum(len(raw) + row_size for _, _, raw in part.rejects)
            if size >= BATCH_SIZE // 2:
                yield group, False
                group, size = [], 0
    if group:
        yield group, True


def _assemble(parts: list[Parsed], shard: Shard, schema: pa.Schema) -> Batch:
    source, positions = shard.source, np.concatenate([part.positions for part in parts])
    columns = {"source": pa.repeat(pa.scalar(source, pa.string()), len(positions))}
    for field in schema:
        if field.name != "source":
            pieces = [part.columns.get(field.name) or pa.nulls(len(part.positions), field.type) for part in parts]
            columns[field.name] = pieces[0] if len(pieces) == 1 else pa.concat_arrays(pieces)
    with_ids = len(positions) - columns["id"].null_count
    if with_ids < len(positions):
        places = pc.binary_join_element_wise(columns["source"], pa.array(positions).cast(pa.string()), ":")
        columns["id"] = pc.coalesce(columns["id"], places)
    rejects = tuple(Reject(source, *reject) for part in parts for reject in part.rejects)
    first_reject = next((_first_reject(part) for part in parts if part.rejects), "")
    if "id_field" not in FORMATS[shard.format].options:
        with_ids = len(positions)  # A format with no fields has no ids to miss: its records are named by position.
    text_fields = frozenset[str]().union(*(part.text_fields for part in parts))
    receipt = Receipt(len(positions), len(rejects), with_ids, first_reject=first_reject, text_fields=text_fields)
    return Batch(pa.record_batch([columns[name] for name in schema.names], schema), receipt, rejects)


def _first_reject(parsed: Parsed) -> str:
    position, reason, _ = parsed.rejects[0]
    return f"at {parsed.unit} {position}: {reason}"
