"""ReadCounts and WriteCounts: a table of words, stored so that the text is read only once."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.pvalue import AsIter, AsList

from beam_tok import storage
from beam_tok.corpus.batch import Batch
from beam_tok.dataset import counts
from beam_tok.dataset.staging import clear_staging, new_staging
from beam_tok.errors import BeamTokError
from beam_tok.tables.parcels import Parcel
from beam_tok.transforms._beam.rows import behind, show_rows
from beam_tok.transforms._beam.runners import require_reachable
from beam_tok.transforms.count_words import WORD_FIELDS, StoredWords, Words, sum_totals


class ReadCounts(beam.PTransform):
    """Read stored counts as rows of `word` and `count`, for TrainBpe or CountWords."""

    def __init__(self, folder: storage.PathLike) -> None:
        super().__init__()
        self.folder = storage.canonical(folder)

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        require_reachable(begin.pipeline, self.folder)
        index = counts.read_index(self.folder)
        batches = (
            begin
            | beam.Impulse()
            | "List" >> beam.FlatMap(_list_parts, self.folder)
            | "Deal" >> beam.GroupByKey()
            | "Read" >> beam.FlatMap(_read_part, self.folder).with_output_types(Batch)
        )
        stored = StoredWords(batches, self.folder, index["splitting"], index["corpus"])
        return show_rows(batches, WORD_FIELDS, lambda batch: batch.records.drop_columns("source").to_pylist(), stored)


class WriteCounts(beam.PTransform):
    """Store CountWords' output."""

    def __init__(self, folder: storage.PathLike, *, overwrite: bool = False) -> None:
        super().__init__()
        self.folder, self.overwrite = storage.canonical(folder), overwrite
        self.staging = new_staging(self.folder)

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        if not isinstance(words := behind(rows), Words):
            raise BeamTokError("WriteCounts takes the output of CountWords")
        require_reachable(rows.pipeline, self.folder)
        counts.check_target(self.folder, overwrite=self.overwrite)
        staged = words.parcels | "Stage" >> beam.Map(_stage, self.staging)
        publish = beam.Map(_publish, AsList(staged), AsIter(words.totals), self.folder, self.staging, words.splitting)
        return rows.pipeline | beam.Impulse() | "Publish" >> publish


def _list_parts(_impulse: bytes, folder: str) -> Iterator[tuple[str, None]]:
    return ((name, None) for name in counts.read_index(folder)["files"])


def _read_part(named: tuple[str, Any], folder: str) -> Iterator[Batch]:
    for rows in counts.read_part(f"{folder}/{storage.name_of(named[0])}"):
        rows = rows.filter(pc.and_(pc.greater(rows["count"], 0), pc.not_equal(rows["word"], "")))
        yield Batch(rows.append_column("source", pa.repeat(storage.printable(folder), len(rows))))


def _stage(parcel: Parcel, staging: str) -> tuple[str, int]:
    table = parcel.open()
    return counts.stage_part(staging, table.words.to_arrow(pa.string()), table.counts), len(parcel)


def _publish(
    _impulse: bytes,
    staged: list[tuple[str, int]],
    totals: Iterable[dict[str, int]],
    folder: str,
    staging: str,
    splitting: dict[str, Any],
) -> str:
    if not staged:
        raise BeamTokError("the corpus is empty: it has no words to count")
    about = {"splitting": splitting, "corpus": sum_totals(totals), "words": sum(rows for _, rows in staged)}
    counts.publish(folder, [path for path, _ in staged], about)
    clear_staging(staging)
    return folder
