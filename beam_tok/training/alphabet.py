"""The start of every model: its characters, and the merges that assemble them into whole clusters."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from beam_tok.errors import BeamTokError
from beam_tok.options import TrainOptions
from beam_tok.tables.symbol_table import list_pairs, symbols_of
from beam_tok.tables.word_table import WordCounter, WordTable
from beam_tok.text.normalise import normalise
from beam_tok.text.pattern import current_pattern
from beam_tok.text.scanner_tables import scanner_for
from beam_tok.text.texts import Texts
from beam_tok.training.growing import Growing
from beam_tok.training.merging import NO_MERGES, Merges, select_merges

EMPTY_CORPUS = "the corpus is empty: it has no text to train on"


class Foundation(NamedTuple):
    """A model before the rounds add their merges."""

    model: Any  # This is a `Growing` for every kind of model that has rounds.
    merges: Merges  # These assemble the clusters.
    clusters: int  # How many clusters of several characters are now one token.
    characters: int  # How many characters the corpus has.
    size: int  # How many ids it takes.
    char_counts: dict[str, int] = {}  # noqa: RUF012
    least_count: int = 0  # No rarer character was kept.
    char_merges: int = 0  # So many of the merges assemble characters from bytes, when a byte-level base is extended.


def required_chars(options: TrainOptions, *, room: int) -> list[str]:
    """The characters that get ids however rare they are.

    The line feed is always one, because a corpus that is read line by line holds none, and later text will. A
    base already has its own way to spell it.
    """
    normalised = normalise(Texts.from_bytes([char.encode() for char in options.require_chars]), options.normalize)
    together = normalise(Texts.from_string(options.require_chars), options.normalize)
    required = sorted({*("" if options.base else "\n"), *normalised.joined(), *together.joined()})
    if len(required) > room:
        raise BeamTokError(f"`vocab_size` is too small for the {len(required) - 1:,} characters of `require_chars`")
    return required


def choose_alphabet(
    units: Iterable[WordTable],
    empty: Growing,
    options: TrainOptions,
    *,
    most_ids: int,
    size_of: Callable[[Any], int],
) -> Foundation:
    """Give the empty model its alphabet and its clusters, from the summed counts of the corpus's units.

    They may take `most_ids` ids, as counted by `size_of`.
    """
    counter, char_scanner = WordCounter(), scanner_for("char", current_pattern())
    clusters: dict[str, int] = {}
    for table in units:
        counter.add_pieces(char_scanner, table.words, table.counts)
        clusters |= table.select(np.flatnonzero(table.counts >= options.min_frequency)).to_dict()
    chars: Counter[str] = Counter()
    for table in counter.drain():
        chars.update(table.to_dict())
    if not chars:
        raise BeamTokError(EMPTY_CORPUS)

    least = math.ceil(chars.total() * Fraction(str(options.min_char_rate)))
    counts = {unit: count for unit, count in clusters.items() if 1 < len(unit) <= options.max_token_length} | chars
    # A character is at least as common as any cluster that holds it. So however this list is cut short, each cluster
    # that stays has all its characters.
    ranked = sorted((u for u in counts if counts[u] >= least), key=lambda unit: (-counts[unit], len(unit), unit))
    required = required_chars(options, room=most_ids - size_of(empty))
    ranked = list(dict.fromkeys(required + ranked))

    @cache
    def assemble(kept: int) -> Foundation:
        kept_chars = {unit: counts.get(unit, 1) for unit in ranked[:kept] if len(unit) == 1}
        kept_clusters = {unit: counts[unit] for unit in ranked[:kept] if len(unit) > 1}
        model, for_chars = _assemble(empty.with_alphabet("".join(sorted(kept_chars))), kept_chars, options)
        model, for_clusters = _assemble(model, kept_clusters, options)
        totals = len(kept_clusters), chars.total(), size_of(model)
        return Foundation(model, for_chars.then(for_clusters), *totals, chars, least, len(for_chars.counts))

    most = min(len(ranked), most_ids)  # Nearly every unit takes at least one id, so no more than this can fit.
    if assemble(most).size > most_ids:
        most = bisect_right(range(1, most), most_ids, key=lambda kept: assemble(kept).size)
    if most < len(required):
        raise BeamTokError("`vocab_size` is too small for the characters of `require_chars`")
    return assemble(most)


def _assemble(model: Growing, units: dict[str, int], options: TrainOptions) -> tuple[Growing, Merges]:
    """Add the merges that make one token of each unit."""
    if not units:
        return model, NO_MERGES
    texts, counts = Texts.from_bytes([unit.encode() for unit in units]), np.array(list(units.values()), np.int64)
    table, counter = model.to_symbols(WordTable(texts, counts, np.zeros_like(counts))), WordCounter()
    counter.add(*list_pairs(table))
    pairs, wanted = list(counter.drain()), len(symbols_of(table))
    merges = select_merges(
        model, lambda: [table], lambda: pairs, wanted=wanted, min_count=1, max_length=options.max_token_length
    )
    return model.extended(merges.pairs), merges
