"""Turns a collection of records into batches, whether it comes from one of our transforms or from a user's step."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from beam_tok.corpus.batch import Batch
from beam_tok.corpus.columns import Types, converted, fits, to_column
from beam_tok.corpus.receipts import Receipt, Reject
from beam_tok.corpus.shards import Listing, Shard
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions
from beam_tok.transforms._beam.elements import (
    arrow_types,
    column_of,
    fields_of,
    kept_columns,
    row_name,
    value_of,
    values_of,
)
from beam_tok.transforms._beam.gather import gather
from beam_tok.transforms._beam.lineage import Fields, Records, lineage_of, look_upstream

_TEXT = (str, bytes)


def text_records(
    rows: beam.PCollection, *, text_field: str, id_field: str | None, keep: tuple[str, ...], label: str = "Gather"
) -> Records:
    """Return batches of `id`, `text`, `source` and the kept columns. Pass None as `id_field` if ids are not needed."""
    fields = fields_of(rows)
    if isinstance(records := lineage_of(rows), Records):
        if missing := {name for name in (text_field, id_field or "id", *keep) if row_name(name) not in fields}:
            raise BeamTokError(f"these rows have no field {min(missing)!r}: name it in ReadCorpus's `keep_columns`")
        if text_field == "text" and id_field in ("id", None):
            return records._replace(kept=records.kept | ({"text": str} if "text" in keep else {}))
    # The columns that ReadCorpus kept stay, as long as the user's steps have left them in the rows.
    upstream = [own for own in look_upstream(rows).found if isinstance(own, Records)]
    inherited = [
        name
        for own in upstream
        for name in own.kept
        if row_name(name) in fields and (name != "text" or name == text_field)
    ]
    kept = {name: fields.get(row_name(name), str if name == "text" else Any) for name in (*inherited, *keep)}
    types = arrow_types({name: kind for name, kind in kept.items() if name != "text"})
    batcher = _TextBatcher(text_field, id_field, types)
    batches = gather(rows, batcher.to_batch, batcher.size_of, label, infers_types=None in types.values())
    return with_lineage(rows, batches, kept, label)


def with_lineage(rows: beam.PCollection, batches: beam.PCollection, kept: Fields, label: str) -> Records:
    """Combine batches that were gathered from `rows` with the lineage of our transforms upstream of `rows`."""
    found, keeps_order = look_upstream(rows)
    upstream = [own for own in found if isinstance(own, Records)]
    files = upstream[0].files if keeps_order and len(upstream) == 1 else None
    if files:
        shards = beam.pvalue.AsSingleton(files.listing | f"{label}Index" >> beam.Map(_by_source))
        refile = beam.FlatMap(_split_by_file, shards, files.reading, files.kept_types).with_output_types(Batch)
        batches |= f"{label}ByFile" >> refile
    accounts = dict.fromkeys(earlier for own in upstream for earlier in (own.batches, *own.accounts))
    guards = tuple(guard for own in upstream for guard in own.guards)
    return Records(batches, kept, files, True, tuple(accounts), guards)


class _TextBatcher:
    def __init__(self, text_field: str, id_field: str | None, types: dict[str, pa.DataType | None]) -> None:
        self._text_field, self._id_field, self._types = text_field, id_field, types

    def to_batch(self, elements: list[Any], timestamps: list[int]) -> Batch:
        is_bare = set(map(type, elements)) <= {str, bytes} and self._text_field == "text"
        given = elements if is_bare else self._texts_of(elements)
        rejects: tuple[Reject, ...] = ()
        if (texts := _as_strings(given)) is None:
            reasons = list(map(_fault_in, given))
            faulty = ((element, reason) for element, reason in zip(elements, reasons, strict=True) if reason)
            rejects = tuple(
                Reject("", 0, why, bad if isinstance(bad, bytes) else repr(bad).encode()) for bad, why in faulty
            )
            elements, given, timestamps = (
                [item for item, reason in zip(items, reasons, strict=True) if not reason]
                for items in (elements, given, timestamps)
            )
            texts = pa.array(given, pa.string())
        ids, sources = (
            pa.nulls(len(texts), pa.string())
            if is_bare or not name
            else to_column(column_of(elements, name), pa.string())
            for name in (self._id_field, "source")
        )
        if self._id_field not in ("id", None) and len(ids) and ids.null_count == len(ids):
            value_of(elements[0], self._id_field)  # This raises if the field is missing, rather than just null.
        if self._id_field and ids.null_count:  # A record that has no id and no place in a file is named by its text.
            hashes = map(xxhash.xxh3_128_hexdigest, texts.view(pa.binary()).to_numpy(zero_copy_only=False))
            ids = pc.coalesce(ids, pa.array(list(hashes), pa.string()))
        columns = {"id": ids, "text": texts, "source": sources.fill_null("")} | kept_columns(elements, self._types)
        receipt = Receipt(len(texts), len(rejects), first_reject=rejects[0].reason if rejects else "")
        return Batch(pa.record_batch(columns), receipt, rejects, timestamps=timestamps)

    def size_of(self, element: Any) -> int:
        if not self._types and type(text := getattr(element, self._text_field, None)) is str:
            return 2 * len(text)
        values = [self._text_of(element), *(column_of([element], name)[0] for name in self._types)]
        return 2 * sum(len(value) for value in values if isinstance(value, _TEXT))

    def _texts_of(self, elements: list[Any]) -> list[Any]:
        try:
            return values_of(elements, self._text_field)
        except BeamTokError:
            return list(map(self._text_of, elements))

    def _text_of(self, element: Any) -> Any:
        """The element's text, or else the error that says why it has none."""
        try:
            is_bare = isinstance(element, _TEXT) and self._text_field == "text"
            return element if is_bare else value_of(element, self._text_field)
        except BeamTokError as no_text:
            return no_text


def _by_source(listing: Listing) -> dict[str, Shard]:
    return {shard.source: shard for shard in listing.shards}


def _split_by_file(batch: Batch, shards: dict[str, Shard], reading: ReadOptions, types: Types) -> Iterator[Batch]:
    """Split a batch wherever its rows' file changes, and set each piece's shard from its `source` column.

    The kept columns are also converted back to the types that they were read in.
    """
    columns = dict(zip(batch.records.schema.names, batch.records.columns, strict=True))
    for name in types.keys() & columns.keys():
        if columns[name].null_count == len(batch):
            columns[name] = pa.nulls(len(batch), types[name])
        elif fits(columns[name], types[name]):
            with contextlib.suppress(pa.ArrowException):
                columns[name] = converted(columns[name], types[name])
    records, sources = pa.record_batch(columns), columns["source"].dictionary_encode(null_encoding="encode")
    files = [shards.get(source) for source in sources.dictionary.to_pylist()]
    numbers = np.where([shard is not None for shard in files], np.arange(len(files)), -1)[sources.indices.to_numpy()]
    edges = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(batch)]
    for first, last in pairwise(edges):
        shard = files[numbers[first]] if last and numbers[first] >= 0 else None
        # A file's records were counted when it was read. The batch's own rejects go with its first rows.
        records_here = 0 if shard or batch.token_settings else last - first
        receipt = (Receipt() if first else batch.receipt)._replace(records=records_here)
        yield replace(
            batch,
            records=records[first:last],
            receipt=receipt,
            rejects=() if first else batch.rejects,
            shard=shard,
            reading=reading,
            timestamps=batch.timestamps and batch.timestamps[first:last],
        )


def _as_strings(texts: list[Any]) -> pa.Array | None:
    try:
        strings = pa.array(texts, pa.string())
    except pa.ArrowException, UnicodeError:
        return None
    return None if strings.null_count else strings


def _fault_in(text: Any) -> str | None:
    if isinstance(text, BeamTokError):
        return str(text)
    if not isinstance(text, _TEXT):
        return "the text is null" if text is None else f"the text is of type {type(text).__name__}, not a string"
    try:
        _ = text.encode() if isinstance(text, str) else text.decode()
    except UnicodeError:
        return "the text holds half of a surrogate pair" if isinstance(text, str) else "not valid UTF-8"
    return None
