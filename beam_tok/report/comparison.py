"""Compares an extended tokenizer with its base, on a sample of the records that it was trained on."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from beam_tok.report.inspection import SCRIPTS, Inspection
from beam_tok.tables.word_index import hashes_of
from beam_tok.text.texts import Texts
from beam_tok.tokenizer.tokenizer import Tokenizer

# A sample maps the hashes of records to their texts. It keeps the lowest hashes, so the order of records is irrelevant.
Sample = dict[int, str]
_RECORDS, _CHARS_OF_EACH = 500, 4000


def merge_samples(samples: Iterable[Sample]) -> Sample:
    # Two workers may have drawn the same record, which must take only one place.
    return dict(sorted({item for sample in samples for item in sample.items()})[:_RECORDS])


def with_texts(sample: Sample, texts: Texts) -> Sample:
    hashes, rows = np.unique(hashes_of(texts.spans), return_index=True)
    taken = min(_RECORDS, int(np.searchsorted(hashes, max(sample))) if len(sample) == _RECORDS else len(hashes))
    drawn = (text[:_CHARS_OF_EACH] for text in texts.select(rows[:taken]).to_strings())
    return merge_samples([sample | dict(zip(hashes[:taken].tolist(), drawn, strict=True))])


def compare(base: Tokenizer, extended: Tokenizer, sample: Sample) -> dict[str, Any]:
    texts, inspection = list(sample.values()), Inspection.empty(2)
    inspection.add_texts(
        Texts.from_bytes([t.encode() for t in texts]), [t.new_encoder("text") for t in (base, extended)]
    )
    characters, tokens = inspection.counts[:, :, 0], np.maximum(inspection.counts[:, :, 1], 1)
    before, after = (characters / tokens).round(3).tolist()
    return {
        "records": len(texts),
        "records_changed": sum(map(list.__ne__, base.encode_batch(texts), extended.encode_batch(texts), strict=True)),
        "scripts": [
            {"script": SCRIPTS[n], "characters": int(characters[0, n]), "before": before[n], "after": after[n]}
            for n in np.argsort(-characters[0], kind="stable")
            if characters[:, n].all()
        ],
    }
