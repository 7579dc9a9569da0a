"""ReadCounts: a stored table of words."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa

from beam_tok import storage
from beam_tok.corpus.batch import Batch
from beam_tok.dataset import counts
from beam_tok.transforms._beam.counting import WORD_FIELDS
from beam_tok.transforms._beam.lineage import Words
from beam_tok.transforms._beam.rows import show_rows
from beam_tok.transforms._beam.shipping import require_reachable


class ReadCounts(beam.PTransform):
    """Read stored counts as rows of `word` and `count`, for TrainBpe or CountWords."""

    def __init__(self, folder: storage.PathLike) -> None:
        super().__init__()
        self.folder = storage.canonical(folder)

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        require_reachable(begin.pipeline, self.folder)
        index, start = counts.read_index(self.folder), begin | beam.Impulse()
        batches = (
            start
            | "List" >> beam.FlatMap(_list_parts, self.folder)
            | "Deal" >> beam.GroupByKey()
            | "Read" >> beam.FlatMap(_read_part, self.folder).with_output_types(Batch)
        )
        totals = start | "Totals" >> beam.Map(lambda _impulse, totals: totals, index["corpus"])
        return show_rows(
            batches, WORD_FIELDS, _to_table, Words(self.folder, index["splitting"], totals, batches=batches)
        )


def _list_parts(_impulse: bytes, folder: str) -> Iterator[tuple[str, None]]:
    return ((name, None) for name in counts.read_index(folder)["files"])


def _read_part(named: tuple[str, Any], folder: str) -> Iterator[Batch]:
    for rows in counts.read_part(f"{folder}/{storage.name_of(named[0])}"):
        yield Batch(rows.append_column("source", pa.repeat(storage.printable(folder), len(rows))))


def _to_table(batch: Batch) -> pa.RecordBatch:
    return batch.records.drop_columns("source")
