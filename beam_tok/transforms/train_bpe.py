"""TrainBpe: records, or counted words, to a tokenizer."""

from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import Any, Unpack

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.pvalue import AsIter, AsSingleton

from beam_tok import storage
from beam_tok.errors import BeamTokError
from beam_tok.jobs.recipe import Recipe, check_output, refuse_settled_options, with_comparison
from beam_tok.keywords import TrainKeywords
from beam_tok.options import ROLES, CountOptions, TrainOptions
from beam_tok.tables.parcels import Parcel
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.training.executor import Threads
from beam_tok.training.extension.phrases import phrase_rules
from beam_tok.training.extension.trainer import ExtensionTrainer
from beam_tok.training.train import train_on_phrases, train_on_words
from beam_tok.transforms._beam.counting import count_all, counted_with, require_same_parsing, table_of
from beam_tok.transforms._beam.executor import BeamSteps, local_threads
from beam_tok.transforms._beam.large_arguments import for_workers
from beam_tok.transforms._beam.lineage import Words
from beam_tok.transforms._beam.shipping import require_reachable
from beam_tok.transforms._beam.tally import as_list

_Stage = Callable[[Any, Any, Any, Any], Any]  # It is `train_on_words` or `train_on_phrases`.
_COUNTING = tuple(field.name for field in fields(CountOptions))
# TrainBpe may set these options even if the words are counted already.
_OPEN_AFTER_COUNTING = {"max_memory", "specials", "special_tokens", *(f"{role}_token" for role in ROLES)}


class TrainBpe(beam.PTransform):
    """Train on the rows that CountWords gives, or on anything that it takes.

    The result is a collection of one `Tokenizer`. With `output`, a worker also saves the tokenizer there.
    With `base`, the input must be records, and the result is that tokenizer with `add` more tokens.
    """

    def __init__(
        self,
        output: storage.PathLike | None = None,
        *,
        overwrite: bool = False,
        text_field: str = "text",
        **options: Unpack[TrainKeywords],
    ) -> None:
        super().__init__()
        self.output = None if output is None else storage.canonical(output)
        self.overwrite, self.text_field = overwrite, text_field
        self._given: dict[str, Any] = dict(options)
        refuse_settled_options(self._given)
        # `analyse_on_encode` is checked later, because counted words may bring the analyser that it needs.
        self.options = TrainOptions(
            **{name: value for name, value in self._given.items() if name != "analyse_on_encode"}
        )

    def expand(self, rows: Any) -> beam.PCollection:
        inputs = as_list(rows)
        pipeline = inputs[0].pipeline
        if self.output:
            require_reachable(pipeline, self.output)
            check_output(self.output, overwrite=self.overwrite)
        if self.options.base is None:
            words, options = self._count(inputs)
            options, rules, trainer = Recipe.from_nothing(options, words.splitting["pattern"])
        else:
            base = Tokenizer.load(self.options.base)
            options, rules, trainer = Recipe.from_base(self.options, base, for_workers(base, pipeline))
            words = count_all(inputs, options, self.text_field, rules)
        trained = _run("Train", options, train_on_words, trainer, words.totals, words.parcels)
        if options.phrases:
            phrases = count_all(inputs, options, self.text_field, phrase_rules(rules), stage="Phrase")
            trained = _run("TrainPhrases", options, train_on_phrases, options, trained, phrases.parcels)
        if isinstance(trainer, ExtensionTrainer):
            trained |= "Compare" >> beam.Map(with_comparison, trainer.base, AsSingleton(words.sample))
        return trained | "Save" >> beam.Map(_save, self.output, self.overwrite)

    def _count(self, inputs: list[beam.PCollection]) -> tuple[Words, TrainOptions]:
        if (counted := counted_with(inputs)) is None:
            options = TrainOptions(**self._given)
            return count_all(inputs, options, self.text_field), options
        inherited = {name: getattr(counted, name) for name in _COUNTING if name != "max_memory"}
        fixed = self._given.keys() & inherited.keys() - _OPEN_AFTER_COUNTING
        differing = [name for name in sorted(fixed) if inherited[name] != getattr(self.options, name)]
        if differing := differing + ["text_field"] * (self.text_field != "text"):
            raise BeamTokError(f"these words are counted already, so give `{differing[0]}` to CountWords")
        words, options = table_of(inputs[0], counted), TrainOptions(**inherited | self._given)
        require_same_parsing(words, options)
        return words, options


def _run(label: str, options: TrainOptions, stage: _Stage, settings: Any, start: Any, parcels: Any) -> beam.PCollection:
    """Add the steps of one stage of training. `start` is a collection of one element, and `parcels` are its table."""
    if not (threads := local_threads(start.pipeline, int(options.max_memory))):
        return stage(BeamSteps(int(options.max_memory)), settings, start, parcels)
    return start | label >> beam.FlatMap(_run_in_threads, AsIter(parcels), threads, stage, settings)


def _run_in_threads(start: Any, parcels: Iterable[Parcel], threads: Threads, stage: _Stage, settings: Any) -> Any:
    return stage(threads, settings, [start], list(parcels))


def _save(tokenizer: Tokenizer, output: str | None, overwrite: bool) -> Tokenizer:
    if output:
        tokenizer.save(output, overwrite=overwrite)
    for name, value in (tokenizer.training or {})["vocabulary"].items():
        Metrics.counter("beam_tok", f"vocabulary_{name}").inc(value)
    return tokenizer
