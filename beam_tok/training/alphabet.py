"""The start of every model: its characters, and the merges that assemble them into whole clusters."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from beam_tok.errors import BeamTokError
from beam_tok.options import TrainOptions
from beam_tok.tables.symbol_table import list_pairs, to_symbols
from beam_tok.tables.word_table import WordCounter, WordTable
from beam_tok.text.scanner import scanner_for
from beam_tok.text.texts import Texts
from beam_tok.tokenizer.bpe.model import Model
from beam_tok.training.merging import NO_MERGES, Merges, select_merges


class Foundation(NamedTuple):
    model: Model
    merges: Merges
    clusters: int  # those of several characters that are now one token
    characters: int  # in the corpus


def empty_model(options: TrainOptions, pattern: str) -> Model:
    return Model(
        specials=options.specials,
        byte_fallback=options.byte_fallback,
        alphabet="",
        merges=NO_MERGES.pairs.astype(np.int32),
        normalize=options.normalize,
        pattern=pattern,
    )


def lay_foundation(units: Iterable[WordTable], options: TrainOptions, pattern: str) -> Foundation:
    """Choose the alphabet and assemble clusters, from the summed counts of the corpus's units."""
    counter, char_scanner = WordCounter(), scanner_for("char", pattern)
    clusters: dict[str, int] = {}
    for table in units:
        counter.add_pieces(char_scanner, table.words, table.counts)
        clusters |= table.select(np.flatnonzero(table.counts >= options.min_frequency)).to_dict()
    chars: Counter[str] = Counter()
    for table in counter.drain():
        chars.update(table.to_dict())
    if not chars:
        raise BeamTokError("the corpus is empty: it has no text to train on")

    least = math.ceil(chars.total() * Fraction(str(options.min_char_rate)))
    counts = {unit: count for unit, count in clusters.items() if 1 < len(unit) <= options.max_token_length} | chars
    # A character is as common as any cluster it is in, so every prefix of this order is self-contained.
    ranked = sorted((u for u in counts if counts[u] >= least), key=lambda unit: (-counts[unit], len(unit), unit))
    empty = empty_model(options, pattern)

    @cache
    def assemble(kept: int) -> Foundation:
        model = replace(empty, alphabet="".join(sorted(unit for unit in ranked[:kept] if len(unit) == 1)))
        kept_clusters = {unit: counts[unit] for unit in ranked[:kept] if len(unit) > 1}
        merges = _assemble_clusters(model, kept_clusters, options.max_token_length)
        return Foundation(model.extended(merges.pairs), merges, len(kept_clusters), chars.total())

    byte_tokens = len(empty.reserved) - len(empty.specials)
    limit = options.most_tokens if options.model == "units" else (options.most_tokens + byte_tokens) // 2
    most = min(len(ranked), limit - empty.size)  # each unit takes at least one id
    if assemble(most).model.size > limit:
        most = bisect_right(range(1, most), limit, key=lambda kept: assemble(kept).model.size)
    return assemble(most)


def _assemble_clusters(model: Model, clusters: dict[str, int], max_length: int) -> Merges:
    if not clusters:
        return NO_MERGES
    texts = Texts.from_bytes([cluster.encode() for cluster in clusters])
    counts = np.array(list(clusters.values()), np.int64)
    table = to_symbols(model, WordTable(texts, counts, np.zeros_like(counts)))
    counter = WordCounter()
    counter.add(*list_pairs(table))
    pairs = list(counter.drain())
    wanted = sum(len(cluster) - 1 for cluster in clusters)
    return select_merges(model, lambda: [table], lambda: pairs, wanted=wanted, min_count=1, max_length=max_length)
