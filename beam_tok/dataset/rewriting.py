"""Writes a shard's parts again from the parts themselves, with no need for the corpus."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from beam_tok.dataset.commit import with_files
from beam_tok.dataset.ledger import Marker
from beam_tok.dataset.parts import ORIGIN_KEY, RejectWriter, RowWriter, open_part, rejects_in, rows_in
from beam_tok.dataset.publishing import publish
from beam_tok.dataset.settings import Settings


def rewrite_shard(dataset: str, staging: str, settings: Settings, marker: Marker, *, source: str) -> None:
    """Rewrite a shard in the current Parquet encoding.

    If `source` differs from the marker's, rename its rows and rejects.
    """
    files = []
    for name in marker.files:
        if name.endswith(".jsonl"):
            rejects = RejectWriter(staging)
            for reject in rejects_in(f"{dataset}/{name}"):
                rejects.write(reject._replace(source=source) if reject.source == marker.source else reject)
            files.append(("jsonl", rejects.close()))
            continue
        with open_part(f"{dataset}/{name}") as parquet:
            origin = json.loads(parquet.metadata.metadata.get(ORIGIN_KEY, "{}")) | {"settings": settings.to_json()}
            writer = RowWriter(staging, parquet.schema_arrow, settings.tokenizer)
            for rows in rows_in(parquet):
                writer.write(rows if source == marker.source else _renamed(rows, marker.source, source))
        if "file" in origin:
            origin["file"]["path"] = source
        files.append(("parquet", writer.close(origin)))
    publish(dataset, with_files(marker._replace(source=source, tokenizer=settings.tokenizer), dataset, files))


def _renamed(rows: pa.RecordBatch, old: str, new: str) -> pa.RecordBatch:
    """An id of the form SOURCE:POSITION changes with the source. A record's own id stays."""
    ids, positions = rows["id"], pc.utf8_slice_codeunits(rows["id"], len(old))
    is_made = pc.and_(pc.starts_with(ids, old), pc.match_substring_regex(positions, r"^:\d+$"))
    columns = {
        "id": pc.if_else(is_made, pc.binary_join_element_wise(new, positions, ""), ids),
        "source": pa.repeat(new, len(rows)),
    }
    return pa.record_batch([columns.get(name, rows[name]) for name in rows.schema.names], rows.schema)
