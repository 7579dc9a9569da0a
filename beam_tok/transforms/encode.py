"""Encode: records to token ids."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.metrics import Metrics

from beam_tok.corpus.batch import Batch
from beam_tok.errors import BeamTokError
from beam_tok.options import check_kept
from beam_tok.text.texts import Texts
from beam_tok.text.utf8 import count_chars
from beam_tok.tokenizer.encoder import Encoder
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.transforms._beam.gather import text_records
from beam_tok.transforms._beam.large_arguments import for_workers
from beam_tok.transforms._beam.rows import show_records

TOKEN_FIELDS = {
    "id": str,
    "token_ids": Sequence[np.int32],
    **dict.fromkeys(("token_count", "unk_count", "fallback_count", "char_count"), np.int32),
    "source": str,
}


class Encode(beam.PTransform):
    """Encode strings or rows, keeping their windows and timestamps. The rows out have a dataset's columns.

    `tokenizer` is a path, a `Tokenizer`, or TrainBpe's output. A path is read here, once, so every
    worker uses the same model. With `with_rejects`, the result is a pair of rows and rejects.
    """

    def __init__(
        self,
        tokenizer: Any = None,
        *,
        eos: bool = False,
        keep_columns: str | tuple[str, ...] = (),
        text_field: str = "text",
        id_field: str = "id",
        with_rejects: bool = False,
    ) -> None:
        super().__init__()
        self.tokenizer, self.eos, self.with_rejects = tokenizer, eos, with_rejects
        self.keep_columns, self.text_field, self.id_field = check_kept(keep_columns), text_field, id_field

    def expand(self, rows: Any) -> Any:
        tokenizer = self.tokenizer
        if isinstance(rows, dict):  # Beam YAML has no side inputs
            rows, tokenizer = rows.get("rows"), rows.get("tokenizer", tokenizer)
        if rows is None or tokenizer is None:
            raise BeamTokError("Encode needs a tokenizer: as its argument, or as an input `tokenizer` beside `rows`")
        records = text_records(rows, text_field=self.text_field, id_field=self.id_field, keep=self.keep_columns)
        encode = beam.ParDo(_Encode(self.eos, tuple(records.kept)), for_workers(tokenizer, rows.pipeline))
        batches = records.batches | "Encode" >> encode.with_output_types(Batch)
        fields = TOKEN_FIELDS | {"tokenizer": str}
        return show_records(records._replace(batches=batches), fields, with_rejects=self.with_rejects)


class _Encode(beam.DoFn):
    def __init__(self, eos: bool, kept: tuple[str, ...]) -> None:
        self._eos, self._kept = eos, kept
        self._encoder: Encoder | None = None
        self._fingerprint = ""

    def process(self, batch: Batch, tokenizer: Tokenizer) -> Iterator[Batch]:
        if self._encoder is None or self._fingerprint != tokenizer.fingerprint:
            self._encoder, self._fingerprint = tokenizer.new_encoder(), tokenizer.fingerprint
        records = batch.records
        encoded = self._encoder.encode(Texts.from_arrow(records["text"]))
        unknown, spelled = self._encoder.count_unknown(encoded)
        if self._eos:
            encoded = encoded.ended_with(tokenizer.model.eos_id)
        offsets = encoded.offsets.view(np.int32)
        counts = {
            "token_count": np.diff(offsets),
            "unk_count": unknown,
            "fallback_count": spelled,
            "char_count": count_chars(encoded.texts),
        }
        for name, values in counts.items():
            Metrics.counter("beam_tok", name).inc(int(values.sum()))
        Metrics.counter("beam_tok", "records_encoded").inc(len(batch))
        columns = {"id": records["id"], "token_ids": pa.ListArray.from_arrays(offsets, encoded.ids), **counts}
        columns |= {name: records[name] for name in ("source", *self._kept)}
        rows = np.flatnonzero(unknown + spelled)
        strangers = self._encoder.unknown_pieces(encoded.texts.select(rows)) if len(rows) else {}
        settings = batch.settings | {"tokenizer": tokenizer.fingerprint, "eos": self._eos}
        yield replace(batch, records=pa.record_batch(columns), settings=settings, unknown=strangers)
