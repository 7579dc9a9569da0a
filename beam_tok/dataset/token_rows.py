"""Reads a dataset's rows back, shard by shard in order of source."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from beam_tok import storage
from beam_tok.dataset import ledger
from beam_tok.errors import BeamTokError, require_format


def read_token_rows(dataset: str, fingerprint: str) -> Iterator[pa.RecordBatch]:
    """Batches of `id` and `token_ids`, from a dataset or one of its files, made with this tokenizer."""
    for path in [dataset] if storage.describe(dataset) else _parts_in_order(dataset):
        try:
            with storage.open_to_read(path) as file:
                parquet = pq.ParquetFile(file, page_checksum_verification=True)
                metadata = parquet.schema_arrow.metadata or {}
                if b"beam_tok.tokenizer" not in metadata:
                    raise BeamTokError(f"{path} was not written by beam_tok")
                require_format(path, int(metadata[b"beam_tok.format_version"]), ledger.FORMAT_VERSION)
                if metadata[b"beam_tok.tokenizer"] != fingerprint.encode():
                    raise BeamTokError(f"{path} was encoded with another tokenizer")
                yield from parquet.iter_batches(1024, columns=["id", "token_ids"])
        except (pa.ArrowException, OSError) as error:
            raise BeamTokError(f"{path} cannot be read, or is damaged: {error}") from None


def _parts_in_order(dataset: str) -> list[str]:
    sources = {name: marker.source for marker in ledger.read_markers(dataset) for name in marker.files}
    files = storage.walk(dataset, lambda name: name.endswith(".parquet") and not name.startswith(("_", ".")))
    paths = sorted((file.path for file in files), key=lambda path: (sources.get(storage.name_of(path), ""), path))
    if not paths:
        raise BeamTokError(f"no dataset at {dataset}: expected a folder of Parquet files")
    return paths
