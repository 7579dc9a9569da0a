"""The step that gives batches of records their token ids."""

from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.metrics import Metrics

from beam_tok.corpus.batch import Batch
from beam_tok.dataset.batch_encoder import BatchEncoder
from beam_tok.options import EncodeOptions
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.transforms._beam.lineage import Records

_COUNT_COLUMNS = ("token_count", "unk_count", "fallback_count", "char_count")
TOKEN_FIELDS = {"id": str, "token_ids": Sequence[np.int32], **dict.fromkeys(_COUNT_COLUMNS, np.int32), "source": str}


def encode_records(records: Records, tokenizer: Any, options: EncodeOptions) -> Records:
    """Add the step that encodes the records. `tokenizer` must be a result of `for_workers`."""
    encode = beam.ParDo(_Encode(options, tuple(records.kept)), tokenizer).with_output_types(Batch)
    return records._replace(batches=records.batches | "Encode" >> encode)


class _Encode(beam.DoFn):
    def __init__(self, options: EncodeOptions, kept: tuple[str, ...]) -> None:
        self._options, self._kept = options, kept
        self._encoder: BatchEncoder | None = None

    def process(self, batch: Batch, tokenizer: Tokenizer) -> Iterator[Batch]:
        if self._encoder is None or self._encoder.token_settings.tokenizer != tokenizer.fingerprint:
            self._encoder = BatchEncoder(tokenizer, self._options, self._kept)
        encoded = self._encoder.encode(batch)
        for name in _COUNT_COLUMNS:
            Metrics.counter("beam_tok", name).inc(int(encoded.records[name].to_numpy().sum()))
        Metrics.counter("beam_tok", "records_encoded").inc(len(batch))
        Metrics.counter("beam_tok", "records_with_specials").inc(encoded.receipt.with_specials)
        yield encoded
