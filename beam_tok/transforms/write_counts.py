"""WriteCounts: stores a table of words, so that the text need be read only once."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsList

from beam_tok import storage
from beam_tok.dataset import counts
from beam_tok.dataset.staging import clear_staging, new_staging
from beam_tok.errors import BeamTokError
from beam_tok.tables.parcels import Parcel
from beam_tok.training.trainers import split_totals, sum_totals
from beam_tok.transforms._beam.counting import counted_with, table_of
from beam_tok.transforms._beam.shipping import require_reachable


class WriteCounts(beam.PTransform):
    """Store the rows that CountWords gives. The result is a collection of the folder's one path."""

    def __init__(self, folder: storage.PathLike, *, overwrite: bool = False) -> None:
        super().__init__()
        self.folder, self.overwrite = storage.canonical(folder), overwrite
        self.staging = new_staging(self.folder)

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        if (options := counted_with([rows])) is None:
            raise BeamTokError("WriteCounts takes the output of CountWords")
        require_reachable(rows.pipeline, self.folder)
        counts.check_target(self.folder, overwrite=self.overwrite)
        words = table_of(rows, options)
        staged = words.parcels | "Stage" >> beam.Map(_stage, self.staging)
        publish = beam.Map(_publish, AsList(staged), AsIter(words.totals), self.folder, self.staging, words.splitting)
        return rows.pipeline | "BeginPublish" >> beam.Impulse() | "Publish" >> publish


def _stage(parcel: Parcel, staging: str) -> tuple[str, int]:
    table = parcel.open()
    return counts.stage_part(staging, table.words.to_arrow(), table.counts), len(parcel)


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
    corpus, shares = split_totals(sum_totals(totals))
    about = {"splitting": splitting, "corpus": corpus, "words": sum(rows for _, rows in staged)} | shares
    counts.publish(folder, [path for path, _ in staged], about)
    clear_staging(staging)
    return folder
