"""Turns finished training into a tokenizer, with the record that training.json holds."""

from collections.abc import Iterable
from dataclasses import replace
from importlib import metadata
from typing import Any

import numpy as np

from beam_tok import __version__
from beam_tok.errors import BeamTokError
from beam_tok.options import TrainOptions
from beam_tok.tables.word_table import WordTable
from beam_tok.text.analysers import PACKAGES
from beam_tok.text.normalise import UNICODE_VERSION
from beam_tok.tokenizer.bpe.own_format import FORMAT_VERSION
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.tokenizer.whole_words import commonest_words
from beam_tok.training.alphabet import Foundation, empty_model
from beam_tok.training.merging import NO_MERGES
from beam_tok.training.ngrams import drop_steps
from beam_tok.training.rounds import Training


def choose_words(tables: Iterable[WordTable], options: TrainOptions, pattern: str) -> Foundation:
    words, characters = commonest_words(tables, options)
    if not words:
        cause = f"no word occurs {options.min_frequency} times: lower --min-frequency"
        raise BeamTokError(cause if characters else "the corpus is empty: it has no text to train on")
    return Foundation(replace(empty_model(options, pattern), words=tuple(words)), NO_MERGES, 0, characters)


def to_tokenizer(training: Training) -> Tokenizer:
    options, foundation = training.options, training.foundation
    learnt, passing = training.merges, frozenset[int]()
    if options.model == "ngram":
        learnt, passing = drop_steps(learnt, foundation.model.size, training.ids_to_fill)
    analysers = options.analysers if options.analyse_on_encode or options.model == "word" else ()
    model = replace(foundation.model.extended(learnt.pairs), passing=passing, analysers=analysers)

    merges = foundation.merges.then(learnt)
    has_id = ~np.isin(np.arange(len(merges.counts)) + model.first_merged, list(passing))
    round_ends = np.cumsum([len(foundation.merges.counts), *(played.merges for played in training.rounds)])
    rounds = zip(training.rounds, np.split(has_id, round_ends)[1:], strict=False)
    is_open_ended = options.vocab_size == "auto" or options.model == "units"
    record: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "beam_tok_version": __version__,
        "unicode_version": UNICODE_VERSION,
        "analyser_versions": {name: _version(name) for name in PACKAGES if name in options.analysers},
        "fingerprint": model.fingerprint,
        "options": options.recorded,
        "corpus": {**training.corpus, "characters": foundation.characters},
        "vocabulary": {
            "size": model.size,
            "special": len(model.specials),
            "bytes": len(model.reserved) - len(model.specials),
            "characters": len(model.alphabet),
            "cluster_merges": len(foundation.merges.counts),
            "merges": model.size - foundation.model.size,
            "words": len(model.words),
            "clusters": foundation.clusters,
            "short_by": 0 if is_open_ended else training.ids_to_fill - (model.size - foundation.model.size),
        },
        "rounds": [played._replace(merges=int(ids.sum()))._asdict() for played, ids in rounds],
        "merge_counts": merges.counts[has_id].tolist(),
        "merge_replacements": merges.replacements[has_id].tolist(),
    }
    return Tokenizer(model, record)


def _version(analyser: str) -> str | None:
    try:
        return metadata.version(PACKAGES[analyser])
    except metadata.PackageNotFoundError:  # training on stored counts needs no analyser
        return None
