"""A trainer supplies the steps of training that differ between kinds of model. `options.MODELS` lists the trainers."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any, ClassVar, NamedTuple

import numpy as np

from beam_tok import __version__
from beam_tok.options import TrainOptions
from beam_tok.tables.word_table import WordTable
from beam_tok.text.analysers import PACKAGES
from beam_tok.text.normalise import UNICODE_VERSION
from beam_tok.text.scanner import Scanner
from beam_tok.text.scanner_tables import scanner_for
from beam_tok.text.words import WordSplitter
from beam_tok.tokenizer.bpe.model import BpeModel
from beam_tok.tokenizer.model import FORMAT_VERSION, Model
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.training.alphabet import Foundation, choose_alphabet
from beam_tok.training.growing import GrowingModel
from beam_tok.training.merging import NO_MERGES, Merges
from beam_tok.training.rounds import Training

_VOCABULARY_PARTS = ("base", "bytes", "characters", "cluster_merges", "merges", "phrases", "words")


def sum_totals(parts: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Sum the counts of records that each input gave. Under "shares" is each weight's share, which is passed on."""
    totals, shares = Counter(records=0, rejects=0, left_out=0, with_specials=0, weighted=0), dict[str, Any]()
    for part in parts:
        counts, own_shares = split_totals(part)
        totals.update(counts)
        shares |= own_shares
    return dict(totals) | shares


def split_totals(totals: dict[str, Any]) -> tuple[dict[str, int], dict[str, Any]]:
    """The counts, and a dict that has only the key "shares", if there are any. Stored files keep the two apart."""
    counts = {name: value for name, value in totals.items() if name != "shares"}
    return counts, {name: value for name, value in totals.items() if name == "shares"}


class Finished(NamedTuple):
    model: Model
    parts: dict[str, int]  # How many ids each part of the vocabulary has.
    merges: Merges = NO_MERGES
    has_id: np.ndarray = np.empty(0, np.bool_)  # For each merge, whether it made a token with an id.
    first_learnt: int = 0  # The merges from this one on were chosen by the rounds.
    more: dict[str, Any] = {}  # These are further entries for training.json.  # noqa: RUF012
    chat_template: bytes | None = None


@dataclass(frozen=True)
class Trainer(ABC):
    options: TrainOptions
    pattern: str  # The word split, as a regular expression.

    merges_per_id: ClassVar[int] = 0  # How many merges the rounds choose for each free id. With 0 there are no rounds.

    @abstractmethod
    def unit_splitter(self) -> Scanner | WordSplitter:
        """Splits words into the units whose counts `lay_foundation` needs."""

    @abstractmethod
    def lay_foundation(self, units: Iterable[WordTable]) -> Foundation:
        """The model before any round."""

    @abstractmethod
    def finish(self, training: Training) -> Finished: ...

    @property
    def has_target_size(self) -> bool:
        return self.options.vocab_size != "auto"

    def more_totals(self, foundation: Foundation) -> dict[str, int]:
        """Further figures about the corpus, for training.json."""
        return {}

    def to_tokenizer(self, training: Training) -> Tokenizer:
        """The finished tokenizer, with the record that training.json holds."""
        options, foundation = self.options, training.foundation
        model, parts, merges, has_id, first_learnt, more, chat_template = self.finish(training)
        round_ends = np.cumsum([first_learnt, *(done.merges for done in training.rounds)])
        rounds = zip(training.rounds, np.split(has_id, round_ends)[1:], strict=False)
        short_by = training.ids_to_fill - (model.size - foundation.size)
        corpus, shares = split_totals(training.corpus)
        record: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "beam_tok_version": __version__,
            "unicode_version": UNICODE_VERSION,
            "analyser_versions": {name: _version(name) for name in PACKAGES if name in options.analysers},
            "fingerprint": model.fingerprint,
            "options": options.to_json(),
            "corpus": {**corpus, "characters": foundation.characters} | self.more_totals(foundation),
            "vocabulary": {
                "size": model.size,
                "special": len(options.all_special_tokens),
                **dict.fromkeys(_VOCABULARY_PARTS, 0) | parts,
                "clusters": foundation.clusters,
                "short_by": short_by if self.has_target_size else 0,
            },
            "rounds": [done._replace(merges=int(ids.sum()))._asdict() for done, ids in rounds],
            "merge_counts": merges.counts[has_id].tolist(),
            "merge_replacements": merges.replacements[has_id].tolist(),
        }
        return Tokenizer(model, record | shares | more, chat_template)

    def model_settings(self) -> dict[str, Any]:
        """The arguments that every TrainedModel takes."""
        options = self.options
        return {
            "specials": options.all_special_tokens,
            "role_tokens": options.roles,
            "normalize": options.normalize,
            "pattern": str(self.pattern),
        }


class BpeTrainer(Trainer):
    merges_per_id = 1

    def unit_splitter(self) -> Scanner:
        return scanner_for(self.options.unit, self.pattern)

    def lay_foundation(self, units: Iterable[WordTable]) -> Foundation:
        no_merges, fallback = NO_MERGES.pairs.astype(np.int32), self.options.byte_fallback
        empty = BpeModel(**self.model_settings(), byte_fallback=fallback, alphabet="", merges=no_merges)
        return choose_alphabet(
            units, GrowingModel(empty), self.options, most_ids=self.most_foundation_ids(), size_of=self.size_of
        )

    def size_of(self, growing: Any) -> int:
        """How many ids the finished tokenizer would have, if training stopped at this model."""
        return growing.model.size

    def most_foundation_ids(self) -> int:
        """Characters and clusters may take half of the ids that are not byte tokens. The rest are for merges."""
        return (self.options.most_tokens + 256 * (self.options.byte_fallback or self.options.byte_level)) // 2

    def final_merges(self, training: Training) -> tuple[Merges, frozenset[int]]:
        """The merges to keep, of those that the rounds chose, and the pieces among them that get no id."""
        return training.merges, frozenset()

    def finish(self, training: Training) -> Finished:
        foundation, (learnt, passing) = training.foundation, self.final_merges(training)
        analysers = self.options.analysers if self.options.analyse_on_encode else ()
        model = replace(foundation.model.extended(learnt.pairs).model, passing=passing, analysers=analysers)
        parts = {
            "bytes": len(model.reserved) - len(model.specials),
            "characters": len(model.alphabet),
            "cluster_merges": len(foundation.merges.counts),
            "merges": model.size - foundation.size,
        }
        has_id = ~np.isin(np.arange(len(model.merges)) + model.first_merged, list(passing))
        return Finished(model, parts, foundation.merges.then(learnt), has_id, len(foundation.merges.counts))


class UnitsTrainer(BpeTrainer):
    """The `units` model is BPE that stops once its clusters are assembled."""

    merges_per_id = 0

    @property
    def has_target_size(self) -> bool:
        return False

    def most_foundation_ids(self) -> int:
        return self.options.most_tokens


def _version(analyser: str) -> str | None:
    try:
        return metadata.version(PACKAGES[analyser])
    except metadata.PackageNotFoundError:  # Training on stored counts does not need the analyser installed.
        return None
