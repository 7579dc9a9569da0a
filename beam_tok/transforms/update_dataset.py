"""UpdateDataset: the `encode` command as a transform."""

from typing import Any, Unpack

import apache_beam as beam

from beam_tok import storage
from beam_tok.corpus.batch import TokenSettings
from beam_tok.corpus.finding import Inputs, input_names
from beam_tok.corpus.shards import Listing
from beam_tok.dataset.batch_encoder import token_settings_of
from beam_tok.dataset.run import Run
from beam_tok.dataset.update import Update
from beam_tok.keywords import ReadKeywords, Specials
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.transforms._beam.encoding import encode_records
from beam_tok.transforms._beam.large_arguments import for_workers, from_launcher
from beam_tok.transforms._beam.reading import read_listing
from beam_tok.transforms._beam.shipping import require_reachable
from beam_tok.transforms._beam.writing import Filing, refuse_second_writer, write_records


class UpdateDataset(beam.PTransform):
    """Read, encode and write only those files that the dataset lacks, or that have changed.

    The result is a collection of the dataset's one manifest.
    """

    def __init__(
        self,
        inputs: Inputs,
        tokenizer: storage.PathLike | Tokenizer | beam.PCollection,
        dataset: storage.PathLike,
        *,
        bos: bool = False,
        eos: bool = False,
        specials: Specials | None = None,
        prune: bool = False,
        overwrite: bool = False,
        max_unk_rate: float | None = None,
        **options: Unpack[ReadKeywords],
    ) -> None:
        super().__init__()
        self.tokenizer = tokenizer
        choices = {"bos": bos, "eos": eos, "specials": specials, "prune": prune, "overwrite": overwrite}
        self.update = Update.of(input_names(inputs), dataset, max_unk_rate=max_unk_rate, **choices, **options)  # type: ignore[arg-type]
        # A local command plans before it imports Beam, in case there is nothing to do. It then puts its plan here.
        self.begun: Run | None = None

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        pipeline, update = begin.pipeline, self.update
        require_reachable(pipeline, *update.inputs, update.run.dataset)
        refuse_second_writer(pipeline, update.run, Filing(by_file=True))
        tokenizer = for_workers(self.tokenizer, pipeline)
        # A tokenizer that is still in training is a side input, so that planning waits for it.
        known = token_settings_of(tokenizer, update.encode) if isinstance(tokenizer, Tokenizer) else tokenizer
        if self.begun:
            begun = from_launcher(pipeline, self.begun)
        else:
            update.run.check(update.wanted(known if isinstance(known, TokenSettings) else None))
            begun = pipeline | beam.Impulse() | "Plan" >> beam.Map(_plan, update, known)
        existing = None if update.run.overwrite else update.run.dataset
        records = read_listing(begun | "ToEncode" >> beam.Map(_to_encode), update.reading, dataset=existing)
        return write_records(encode_records(records, tokenizer, update.encode), begun, Filing(by_file=True))


def _plan(_impulse: bytes, update: Update, known: Any) -> Run:
    return update.begin(known if isinstance(known, TokenSettings) else token_settings_of(known, update.encode))


def _to_encode(run: Run) -> Listing:
    return Listing(run.plan.to_encode, [])
