"""Reads a dataset's rows back, shard by shard in order of source."""

from collections.abc import Iterator

import pyarrow as pa

from beam_tok import storage
from beam_tok.dataset import ledger
from beam_tok.dataset.parts import open_part, rows_in, tokenizer_of
from beam_tok.errors import BeamTokError


def read_token_rows(dataset: str, fingerprint: str) -> Iterator[pa.RecordBatch]:
    """Yield batches of `id` and `token_ids` from a dataset, or from one part.

    Refuse parts made by another tokenizer.
    """
    for path in [dataset] if storage.describe(dataset) else _parts_in_order(dataset):
        with open_part(path) as parquet:
            if tokenizer_of(parquet) != fingerprint:
                raise BeamTokError(f"{path} was encoded with another tokenizer")
            yield from rows_in(parquet, ["id", "token_ids"])


def _parts_in_order(dataset: str) -> list[str]:
    sources = {name: marker.source for marker in ledger.read_contents(dataset).markers for name in marker.files}
    names = (storage.name_of(file.path) for file in storage.files_in(dataset))
    parts = [name for name in names if name.endswith(".parquet") and not name.startswith(("_", "."))]
    if not parts:
        raise BeamTokError(f"no dataset at {dataset}: expected a folder of Parquet files")
    return [f"{dataset}/{name}" for name in sorted(parts, key=lambda name: (sources.get(name, ""), name))]
