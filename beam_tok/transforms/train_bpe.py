"""TrainBpe: records, or counted words, to a tokenizer."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.pvalue import AsIter

from beam_tok import storage
from beam_tok.dataset import ledger
from beam_tok.errors import BeamTokError
from beam_tok.options import TrainOptions
from beam_tok.tables.parcels import Parcel
from beam_tok.tables.word_table import WordCounter
from beam_tok.text.scanner import scanner_for
from beam_tok.text.words import WordSplitter
from beam_tok.tokenizer.folder import refuse_overwrite
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.training.alphabet import lay_foundation
from beam_tok.training.finishing import choose_words, to_tokenizer
from beam_tok.training.rounds import Training
from beam_tok.transforms._beam.round import PlayRounds
from beam_tok.transforms._beam.rows import behind
from beam_tok.transforms._beam.runners import require_reachable
from beam_tok.transforms._beam.tally import Tally
from beam_tok.transforms.count_words import CountWords, Words, sum_totals


class TrainBpe(beam.PTransform):
    """Train on CountWords' output, or on anything that it takes. The result is a collection of one `Tokenizer`.

    `options` are those of `TrainOptions`. With `output`, a worker also saves the tokenizer there.
    """

    def __init__(
        self,
        output: storage.PathLike | None = None,
        *,
        overwrite: bool = False,
        text_field: str = "text",
        **options: Any,
    ) -> None:
        super().__init__()
        self.output = None if output is None else storage.canonical(output)
        self.overwrite, self.text_field = overwrite, text_field
        self._given = options
        # Counted words may bring the analyser that `analyse_on_encode` needs.
        self.options = TrainOptions(**{name: value for name, value in options.items() if name != "analyse_on_encode"})

    def expand(self, rows: Any) -> beam.PCollection:
        counting = {name: value for name, value in self._given.items() if name in self.options.counting}
        if not isinstance(words := behind(rows), Words):
            words = behind(rows | CountWords(text_field=self.text_field, **counting))
        inherited = {name: value for name, value in vars(words.options).items() if name != "max_memory"}
        if differing := [
            name for name in inherited.keys() & counting if inherited[name] != self.options.counting[name]
        ]:
            raise BeamTokError(f"these words are counted already: give {', '.join(sorted(differing))} to CountWords")
        options = TrainOptions(**self._given | inherited)
        pipeline, pattern = words.parcels.pipeline, words.splitting["pattern"]
        if self.output:
            require_reachable(pipeline, self.output)
            if ledger.read_settings(self.output):
                raise BeamTokError(f"{self.output} is a dataset: a tokenizer needs another folder")
            if not self.overwrite:
                refuse_overwrite(self.output)

        units, _ = words.parcels | "CountUnits" >> Tally(
            _add_units, options, pattern, max_memory=int(options.max_memory)
        )
        begin = beam.Map(_begin, AsIter(words.totals), AsIter(units), options, pattern)
        training = pipeline | beam.Impulse() | "Alphabet" >> begin
        if options.model in ("bpe", "ngram"):
            training = (words.parcels, training) | PlayRounds(options)
        return training | "Finish" >> beam.Map(_finish, self.output, self.overwrite)


def _add_units(counter: WordCounter, parcel: Parcel, options: TrainOptions, pattern: str) -> None:
    table = parcel.open()
    splitter = (
        WordSplitter(pattern, spaces_apart=True) if options.model == "word" else scanner_for(options.unit, pattern)
    )
    counter.add_pieces(splitter, table.words, table.counts)


def _begin(
    _impulse: bytes,
    shards: Iterable[dict[str, int]],
    units: Iterable[Parcel],
    options: TrainOptions,
    pattern: str,
) -> Training:
    found = choose_words if options.model == "word" else lay_foundation
    return Training(options, found(map(Parcel.open, units), options, str(pattern)), sum_totals(shards))


def _finish(training: Training, output: str | None, overwrite: bool) -> Tokenizer:
    tokenizer = to_tokenizer(training)
    if output:
        tokenizer.save(output, overwrite=overwrite)
    for name, value in (tokenizer.training or {})["vocabulary"].items():
        Metrics.counter("beam_tok", f"vocabulary_{name}").inc(value)
    return tokenizer
