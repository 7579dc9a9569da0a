"""Brings a dataset up to date in this process's threads. UpdateDataset runs the same steps on Beam."""

from collections.abc import Iterator

from beam_tok.corpus.shards import Slice
from beam_tok.dataset.batch_encoder import BatchEncoder
from beam_tok.dataset.commit import Outcome, commit_if_complete
from beam_tok.dataset.finishing import finish_run
from beam_tok.dataset.manifest import Manifest
from beam_tok.dataset.run import Run
from beam_tok.dataset.stager import Stager
from beam_tok.dataset.update import Update
from beam_tok.jobs.reading import batches_of, slices_by_size, survey_in_threads
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.training.executor import Threads


def encode_here(update: Update, run: Run, tokenizer: Tokenizer, *, workers: int = 0) -> Manifest:
    """`run` is the result of `update.begin`."""
    reading, slices = update.reading, slices_by_size(run.plan.to_encode, update.reading)
    kept = survey_in_threads(slices, reading, None if run.overwrite else run.dataset) if slices else {}

    def encode(own: Iterator[Slice]) -> Iterator[Outcome]:
        encoder, stager = BatchEncoder(tokenizer, update.encode, reading.keep_columns), Stager(run)
        for piece in own:
            for batch in batches_of(piece, reading, kept, digest=True):
                for part in stager.write(encoder.encode(batch)):
                    if outcome := commit_if_complete(run, part, None):
                        yield outcome

    outcomes = Threads(workers=workers).share_out(encode, slices)
    assert len(outcomes) == len(run.plan.to_encode)
    return finish_run(run, outcomes)
