"""UpdateDataset: the `encode` command as a transform."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam

from beam_tok import storage
from beam_tok.corpus.shards import Shard
from beam_tok.dataset.update import Update
from beam_tok.options import ReadOptions
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.transforms._beam.large_arguments import for_workers
from beam_tok.transforms._beam.runners import require_reachable
from beam_tok.transforms.encode import Encode
from beam_tok.transforms.read_corpus import input_names, read_shards
from beam_tok.transforms.write_tokens import WriteTokens


class UpdateDataset(beam.PTransform):
    """ReadCorpus, Encode and WriteTokens, over only those files that the dataset lacks or that have changed.

    `options` are those of `ReadOptions`. The result is a collection of the dataset's one manifest.
    """

    def __init__(
        self,
        inputs: storage.PathLike | Iterable[storage.PathLike],
        tokenizer: Any,
        dataset: storage.PathLike,
        *,
        eos: bool = False,
        prune: bool = False,
        overwrite: bool = False,
        max_unk_rate: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.tokenizer, self.write = tokenizer, WriteTokens(dataset, max_unk_rate=max_unk_rate)
        self.update = Update(
            inputs=input_names(inputs),
            dataset=self.write.dataset,
            reading=ReadOptions(**options),
            eos=eos,
            prune=prune,
            overwrite=overwrite,
        )

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        tokenizer = for_workers(self.tokenizer, begin.pipeline)
        return read_needed(begin.pipeline, self.update, tokenizer) | Encode(tokenizer, eos=self.update.eos) | self.write


def read_needed(pipeline: beam.Pipeline, update: Update, tokenizer: Any) -> beam.PCollection:
    require_reachable(pipeline, *update.inputs)
    # Planning waits for a tokenizer in training, so that `overwrite` removes nothing if that fails.
    known = tokenizer.fingerprint if isinstance(tokenizer, Tokenizer) else for_workers(tokenizer, pipeline)
    shards = pipeline | "BeginPlan" >> beam.Impulse() | "Plan" >> beam.Map(_plan, update, known)
    return read_shards(shards, update.reading, dataset=update.dataset)


def _plan(_impulse: bytes, update: Update, tokenizer: Any) -> list[Shard]:
    plan, _ = update.plan(tokenizer if isinstance(tokenizer, str) else tokenizer.fingerprint)
    update.begin(plan)
    return plan.to_encode
