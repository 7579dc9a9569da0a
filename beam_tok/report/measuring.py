"""Measures tokenizers on batches of records. Measurements add up, so each worker can take a share of the batches."""

import zlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tok.corpus.batch import Batch
from beam_tok.dataset.batch_encoder import BatchEncoder
from beam_tok.options import EncodeOptions
from beam_tok.report.inspection import Inspection
from beam_tok.report.usage import Usage
from beam_tok.text.texts import BATCH_SIZE, Texts
from beam_tok.tokenizer.tokenizer import Tokenizer


class Measurements(NamedTuple):
    usages: list[Usage]  # There is one for each tokenizer.
    inspection: Inspection

    @staticmethod
    def empty(tokenizers: list[Tokenizer]) -> Measurements:
        return Measurements(
            [Usage(np.zeros(t.vocab_size, np.int64)) for t in tokenizers], Inspection.empty(len(tokenizers))
        )

    def add(self, other: Measurements) -> None:
        for usage, more in zip(self.usages, other.usages, strict=True):
            usage.add(more)
        self.inspection.add(other.inspection)


class Measurer:
    def __init__(self, tokenizers: list[Tokenizer], options: EncodeOptions, inspected_share: float) -> None:
        """Every record is encoded. Only `inspected_share` of them are inspected token by token, which is slow."""
        self._encoders = [BatchEncoder(tokenizer, options) for tokenizer in tokenizers]
        self._measurements, self._share = Measurements.empty(tokenizers), inspected_share
        self._waiting: list[pa.Array] = []

    def add(self, batch: Batch) -> None:
        for encoder, usage in zip(self._encoders, self._measurements.usages, strict=True):
            usage.add_batch(encoder.encode(batch))
        if len(batch):
            source, texts = batch.records["source"][0].as_py(), Texts.from_arrow(batch.records["text"])
            self._measurements.inspection.add_input_sample(source, texts)
        # The draw is seeded by the batch's place, so that every run draws the same records.
        place = batch.shard and batch.shard.source, batch.place
        drawn = np.random.default_rng(zlib.crc32(repr(place).encode())).random(len(batch)) < self._share
        if drawn.any():
            self._waiting.append(batch.records["text"].filter(drawn))
        if len(self._waiting) > 1000 or sum(texts.nbytes for texts in self._waiting) > BATCH_SIZE // 2:
            self._inspect()

    def finish(self) -> Measurements:
        self._inspect()
        return self._measurements

    def _inspect(self) -> None:
        if self._waiting:
            texts = Texts.from_arrow(pa.concat_arrays(self._waiting)).head(4 * BATCH_SIZE)
            self._measurements.inspection.add_texts(texts, [own.encoder for own in self._encoders])
        self._waiting = []
