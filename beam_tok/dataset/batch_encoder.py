"""Turns a batch of records into a batch with a dataset's columns."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from beam_tok.corpus.batch import Batch, TokenSettings
from beam_tok.options import EncodeOptions
from beam_tok.text.added_tokens import TokenFinder
from beam_tok.text.texts import Texts
from beam_tok.text.utf8 import count_chars
from beam_tok.tokenizer.tokenizer import Tokenizer


def token_settings_of(tokenizer: Tokenizer, options: EncodeOptions) -> TokenSettings:
    bos, eos = tokenizer.wrapping(bos=options.bos, eos=options.eos)
    return TokenSettings(tokenizer.fingerprint, bos, eos, options.specials or "text")


class BatchEncoder:
    """Gives batches of records their ids. It holds a cache of words, so each thread needs its own BatchEncoder."""

    def __init__(self, tokenizer: Tokenizer, options: EncodeOptions, kept: Iterable[str] = ()) -> None:
        self.token_settings = token_settings_of(tokenizer, options)
        self.encoder = tokenizer.new_encoder(options.specials)
        self._kept = tuple(kept)
        specials = [token for token in tokenizer.model.added_tokens if token.special]
        self._finder = TokenFinder.of(specials) if options.specials is None and specials else None

    def encode(self, batch: Batch) -> Batch:
        records, texts = batch.records, Texts.from_arrow(batch.records["text"])
        encoded = self.encoder.encode(texts)
        unknown, spelled = self.encoder.count_unknown(encoded)
        encoded = encoded.wrapped(self.token_settings.bos, self.token_settings.eos)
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
            token_settings=self.token_settings,
            unknown=self.encoder.unknown_pieces(encoded.texts.select(rows)) if len(rows) else {},
        )
