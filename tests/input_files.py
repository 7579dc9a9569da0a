"""Small input files, and reading them with no pipeline."""

import json

import pyarrow as pa
from jobs import sample_texts

from beam_tok.corpus import shards
from beam_tok.corpus.reading import read_slice
from beam_tok.options import ReadOptions

TEXTS = [text for text in sample_texts() if "\n" not in text]
RECORDS = [{"id": str(number), "text": text} for number, text in enumerate(TEXTS)]
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS).encode()
PLAIN = "".join(text + "\n" for text in TEXTS).encode()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def read(path, pieces=None, **options):
    """A file's records, rejects and failure, read whole or in some number of slices."""
    options = ReadOptions(**options)
    (shard,) = shards.find_shards([str(path)], options).shards
    slices = [shards.Slice(shard, n, pieces) for n in range(pieces)] if pieces else shards.slices_of(shard, options)
    batches = [batch for piece in slices for batch in read_slice(piece, options, {})]
    records = [record for batch in batches for record in batch.records.select(["id", "text"]).to_pylist()]
    return records, [reject for batch in batches for reject in batch.rejects], batches[-1].receipt.failure


def saved(folder, name, data):
    (folder / name).write_bytes(data)
    return folder / name
