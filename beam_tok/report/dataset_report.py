"""The report that `run` writes. Its totals are the whole dataset's, however few files this run encoded.

The totals come from the manifest. The rest is measured on a sample of the input, so it takes little time.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from beam_tok import storage
from beam_tok.corpus.reading import read_slice
from beam_tok.corpus.shards import find_shards, slices_of
from beam_tok.dataset.ledger import key_for
from beam_tok.dataset.manifest import Manifest
from beam_tok.dataset.update import Update
from beam_tok.report.measuring import Measurer
from beam_tok.report.page import Request, render, version_of
from beam_tok.report.usage import TOTALS
from beam_tok.tokenizer.tokenizer import Tokenizer

_SAMPLE_SIZE, _INSPECTED_SIZE = 16 << 20, 2 << 20  # Both sizes are in bytes of text.
_LEAST_SLICES, _MOST_SLICES = 16, 500


def write_dataset_report(manifest: Manifest, tokenizer: Tokenizer, request: Request, update: Update) -> None:
    shards = find_shards(update.inputs, update.reading).shards
    slices = [piece for shard in shards for piece in slices_of(shard, update.reading)]
    slices.sort(key=lambda piece: key_for(f"{piece.shard.source} {piece.number}"))
    size = min(manifest["totals"]["characters"], _SAMPLE_SIZE)
    request = replace(request, share=min(1, _INSPECTED_SIZE / max(size, 1)), dataset_version=version_of(manifest))
    measurer = Measurer([tokenizer], replace(update.encode, specials=update.encode.specials or "text"), request.share)
    room = _SAMPLE_SIZE
    for piece in slices[:_MOST_SLICES]:
        own_room = min(room, _SAMPLE_SIZE // min(len(slices), _LEAST_SLICES))
        for batch in read_slice(piece, update.reading, {}) if own_room > 0 else ():
            sizes = pc.binary_length(batch.records["text"]).to_numpy().astype(np.int64)
            taken = int(np.count_nonzero(np.cumsum(sizes) - sizes < own_room))
            measurer.add(replace(batch, records=batch.records[:taken]))
            room, own_room = room - int(sizes[:taken].sum()), own_room - int(sizes[:taken].sum())
            if own_room <= 0:
                break

    measured = measurer.finish()
    (usage,) = measured.usages
    usage.by_source.clear()
    for shard in (shard for shard in manifest["shards"] if shard["records"]):
        usage.by_source[shard["source"]] += [shard[name] for name in TOTALS]
    usage.unknown = Counter(manifest["unknown_characters"])
    storage.write(request.path, render(request, [tokenizer], measured))
