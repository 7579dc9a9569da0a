"""Brings a dataset up to date on this machine. UpdateDataset runs the same steps on Beam."""

from collections.abc import Iterator
from functools import partial

from beam_tok.corpus.columns import Types
from beam_tok.corpus.shards import Slice
from beam_tok.dataset.batch_encoder import BatchEncoder
from beam_tok.dataset.commit import Outcome, commit_file, commit_if_complete
from beam_tok.dataset.finishing import finish_run
from beam_tok.dataset.manifest import Manifest
from beam_tok.dataset.run import Run
from beam_tok.dataset.stager import Staged, Stager
from beam_tok.dataset.update import Update
from beam_tok.jobs.reading import batches_of, in_small_groups, slices_by_size, survey_in_threads
from beam_tok.jobs.sharing import Sharing
from beam_tok.tokenizer.tokenizer import Tokenizer


def encode_here(update: Update, run: Run, tokenizer: Tokenizer, share: Sharing) -> Manifest:
    """`run` is the result of `update.begin`."""
    slices = slices_by_size(run.plan.to_encode, update.reading)
    kept = survey_in_threads(slices, update.reading, None if run.overwrite else run.dataset) if slices else {}

    def conclude(result: Outcome | Staged) -> Outcome | None:
        return result if isinstance(result, Outcome) else commit_if_complete(run, result, None)

    outcomes = list(
        filter(None, share(partial(_encode, update, run, Tokenizer(tokenizer.model), kept), slices, conclude))
    )
    assert len(outcomes) == len(run.plan.to_encode)
    return finish_run(run, outcomes)


def _encode(
    update: Update, run: Run, tokenizer: Tokenizer, kept: Types, own: Iterator[Slice]
) -> Iterator[Outcome | Staged]:
    """A shard of several slices is left to the caller to commit, because other processes may have the rest of it."""
    encoder, stager = BatchEncoder(tokenizer, update.encode, update.reading.keep_columns), Stager(run)
    batches = (batch for piece in own for batch in batches_of(piece, update.reading, kept, digest=True))
    for group in in_small_groups(batches):
        parts = [part for batch in list(map(encoder.encode, group)) for part in stager.write(batch)]
        for part in parts:
            yield commit_file(run, [part], None) if part.first and part.first.slices == 1 else part
