"""CountWords: records to a table of words."""

from typing import Any, Unpack

import apache_beam as beam
import pyarrow as pa

from beam_tok.keywords import CountKeywords
from beam_tok.options import CountOptions
from beam_tok.tables.parcels import Parcel
from beam_tok.transforms._beam.counting import WORD_FIELDS, count_all
from beam_tok.transforms._beam.rows import show_rows
from beam_tok.transforms._beam.tally import as_list


class CountWords(beam.PTransform):
    """Normalise records, split them into words, and give rows of `word` and `count`.

    The input may also be a tuple of collections, each of records or of counted words, such as ReadCounts gives.
    """

    def __init__(self, *, text_field: str = "text", **options: Unpack[CountKeywords]) -> None:
        super().__init__()
        self.text_field, self.options = text_field, CountOptions(**options)  # type: ignore[arg-type]

    def expand(self, inputs: Any) -> beam.PCollection:
        words = count_all(as_list(inputs), self.options, self.text_field)
        return show_rows(words.parcels, WORD_FIELDS, _to_table, words)


def _to_table(parcel: Parcel) -> pa.RecordBatch:
    table = parcel.open()
    return pa.record_batch({"word": table.words.to_arrow(), "count": table.counts})
