"""The steps that measure a corpus as it passes through a pipeline, and write the page."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.pvalue import AsIter, AsSingleton
from apache_beam.transforms.window import GlobalWindows

from beam_tok import storage
from beam_tok.corpus.batch import Batch
from beam_tok.errors import BeamTokError
from beam_tok.report.inspection import Inspection
from beam_tok.report.page import Request, render
from beam_tok.report.usage import Usage
from beam_tok.text.texts import BATCH_SIZE, Texts
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.transforms._beam.large_arguments import for_workers
from beam_tok.transforms._beam.rows import behind


def add_report(
    request: Request, tokenizers: list[Any], rows: beam.PCollection, encoded: list[beam.PCollection]
) -> None:
    """`rows` are from ReadCorpus, and `encoded` from each tokenizer's Encode. A tokenizer may be in training."""
    lean = [for_workers(own, rows.pipeline) for own in tokenizers]
    inspected = behind(rows).batches | "Inspect" >> beam.ParDo(_Inspect(request.share), *lean)
    used = [
        behind(own).batches | f"Use{number}" >> beam.ParDo(_Use(request.checks_input), lean[number])
        for number, own in enumerate(encoded)
    ]
    whole = [AsSingleton(own) if isinstance(own, beam.PCollection) else own for own in tokenizers]
    write = beam.Map(_write, request, AsIter(inspected), *whole, *map(AsIter, used))
    _ = rows.pipeline | "BeginReport" >> beam.Impulse() | "Report" >> write


class _Use(beam.DoFn):
    def __init__(self, checks_input: bool) -> None:
        self._checks_input = checks_input

    def start_bundle(self) -> None:
        self._usage: Usage | None = None

    def process(self, batch: Batch, tokenizer: Tokenizer) -> None:
        if self._checks_input and (problem := batch.problem()):
            raise BeamTokError(problem)
        self._usage = self._usage or Usage(np.zeros(tokenizer.vocab_size, np.int64))
        self._usage.add_batch(batch)

    def finish_bundle(self) -> Iterator[Any]:
        if self._usage:
            yield GlobalWindows.windowed_value(self._usage)


class _Inspect(beam.DoFn):
    def __init__(self, share: float) -> None:
        self._share = share

    def start_bundle(self) -> None:
        self._waiting: list[pa.Array] = []
        self._size = 0
        self._encoders: list[Any] = []

    def process(self, batch: Batch, *tokenizers: Tokenizer) -> None:
        if not self._encoders:
            self._encoders = [tokenizer.new_encoder() for tokenizer in tokenizers]
            self._inspection = Inspection.empty(len(tokenizers))
        # Seeded by the batch's place, so that every run draws the same records.
        place = batch.origin and (batch.origin.shard.source, batch.origin.number, batch.number)
        drawn = np.random.default_rng(zlib.crc32(repr(place).encode())).random(len(batch)) < self._share
        if drawn.any():
            self._waiting.append(batch.records["text"].filter(drawn))
            self._size += self._waiting[-1].nbytes
        if self._size > BATCH_SIZE // 2:
            self._flush()

    def finish_bundle(self) -> Iterator[Any]:
        if self._encoders:
            self._flush()
            yield GlobalWindows.windowed_value(self._inspection)

    def _flush(self) -> None:
        if self._waiting:
            texts = Texts.from_arrow(pa.concat_arrays(self._waiting))
            self._inspection.add_texts(texts.head(4 * BATCH_SIZE), self._encoders)
        self._waiting, self._size = [], 0


def _write(_impulse: bytes, request: Request, inspections: Iterable[Inspection], *sides: Any) -> None:
    tokenizers, usages = sides[: len(request.names)], []
    for tokenizer, shares in zip(tokenizers, sides[len(request.names) :], strict=True):
        usages.append(Usage(np.zeros(tokenizer.vocab_size, np.int64)))
        for share in shares:
            usages[-1].add(share)
    inspection = Inspection.empty(len(tokenizers))
    for share in inspections:
        inspection.add(share)
    storage.write(request.path, render(request, list(tokenizers), usages, inspection))
