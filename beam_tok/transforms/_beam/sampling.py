"""The steps that draw a small sample of the records, on which an extended tokenizer is compared with its base."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from beam_tok.corpus.batch import Batch
from beam_tok.report.comparison import Sample, merge_samples, with_texts
from beam_tok.text.texts import Texts


def draw_sample(sources: list[beam.PCollection]) -> beam.PCollection:
    """Return a collection of one Sample, drawn from these collections of batches."""
    drawn = [batches | f"Draw{number}" >> beam.ParDo(_Draw()) for number, batches in enumerate(sources)]
    return drawn | "AllDrawn" >> beam.Flatten() | "Sample" >> beam.CombineGlobally(merge_samples)


class _Draw(beam.DoFn):
    def start_bundle(self) -> None:
        self._sample: Sample = {}

    def process(self, batch: Batch) -> None:
        if "text" in batch.records.schema.names:
            self._sample = with_texts(self._sample, Texts.from_arrow(batch.records["text"]))

    def finish_bundle(self) -> Iterator[Any]:
        yield GlobalWindows.windowed_value(self._sample)
