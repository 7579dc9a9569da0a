"""Turns a batch of records into a batch with a dataset's columns."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from beam_tok.corpus.batch import Batch, Encoding
from beam_tok.options import EncodeOptions
from beam_tok.text.added_tokens import TokenFinder
from beam_tok.text.texts import Texts
from beam_tok.text.utf8 import count_chars
from beam_tok.tokenizer.tokenizer import Tokenizer


def encoding_of(tokenizer: Tokenizer, options: EncodeOptions) -> Encoding:
    bos = tokenizer.model.role_id("bos") if options.bos else None
    eos = tokenizer.model.role_id("eos") if options.eos else None
    return Encoding(tokenizer.fingerprint, bos, eos, options.specials or "text")


class BatchEncoder:
    """It holds a cache of words, so each thread needs its own."""

    def __init__(self, tokenizer: Tokenizer, options: EncodeOptions, kept: Iterable[str] = ()) -> None:
        self.encoding, self.encoder = encoding_of(tokenizer, options), tokenizer.new_encoder(options.specials)
        self._kept = tuple(kept)
        specials = [token for token in tokenizer.model.added_tokens if token.special]
        self._finder = TokenFinder.of(specials) if options.specials is None and specials else None

    def encode(self, batch: Batch) -> Batch:
        records, texts = batch.records, Texts.from_arrow(batch.records["text"])
        encoded = self.encoder.encode(texts)
        unknown, spelled = self.encoder.count_unknown(encoded)
        encoded = encoded.wrapped(self.encoding.bos, self.encoding.eos)
        offsets = encoded.offsets.view(np.int32)
        columns = {
            "id": records["id"],
            "token_ids": pa.ListArray.from_arrays(offsets, encoded.ids),
            "token_count": np.diff(offsets),
            "unk_count": unknown,
            "fallback_count": spelled,
            "char_count": count_chars(encoded.texts),
        }
        columns |= {name: records[name] for name in ("source", *self._kept)}
        rows = np.flatnonzero(unknown + spelled)
        return replace(
            batch,
            records=pa.record_batch(columns),
            receipt=batch.receipt._replace(with_specials=self._finder.count_holders(texts) if self._finder else 0),
            encoding=self.encoding,
            unknown=self.encoder.unknown_pieces(encoded.texts.select(rows)) if len(rows) else {},
        )
