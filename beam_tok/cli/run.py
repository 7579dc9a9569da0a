"""`beam-tok run`."""

from typing import Any

import click

import beam_tok
from beam_tok import storage
from beam_tok.cli import flags
from beam_tok.cli.commands import PipelineCommand
from beam_tok.cli.encode import add_encode_steps, update_for
from beam_tok.cli.job import Job
from beam_tok.cli.report import request_for
from beam_tok.cli.train import add_training
from beam_tok.errors import BeamTokError
from beam_tok.options import TrainOptions


@click.command(cls=PipelineCommand)
@flags.inputs_and_output("DIR", "Folder for tokenizer/, tokens/ and report.html.")
@flags.training
@flags.counting
@flags.specials
@flags.reading
@flags.writing
@flags.no_samples
def run(**given: Any) -> int:
    """Train into DIR/tokenizer, unless it is there already; then encode into DIR/tokens."""
    from beam_tok.tokenizer.folder import holds_tokenizer

    job = Job(given)
    folder, dataset, tokenizer = f"{job.output}/tokenizer", f"{job.output}/tokens", None
    update = update_for(job, dataset)
    request = None if given["dry_run"] else request_for(job, f"{job.output}/report.html", ["tokenizer"], "the dataset")
    if holds_tokenizer(folder) and not given["overwrite"]:
        tokenizer = _reuse_tokenizer(job, folder)
    elif given["dry_run"]:
        job.results["would_train"] = lambda: {"path": folder}
    else:
        tokenizer = add_training(job, folder)
    manifests = add_encode_steps(job, tokenizer, dataset, folder)
    if request:
        _add_report(job, request, update, tokenizer, manifests, folder)
    return job.finish()


def _reuse_tokenizer(job: Job, folder: str) -> beam_tok.Tokenizer:
    """Load the tokenizer that an earlier run trained.

    Raise an error if this run asks for different training options.
    """
    tokenizer, given = beam_tok.Tokenizer.load(folder), flags.chosen(TrainOptions, job.given)
    # A training record from an older release lacks the options that were added later. Those count as their defaults.
    stored = TrainOptions().to_json() | tokenizer.training["options"] if tokenizer.training else {}
    wanted = TrainOptions(**given).to_json()
    if differing := [f"`{name}`" for name in given if wanted[name] != stored.get(name) and name != "specials"]:
        raise BeamTokError(
            f"{folder} was trained with another {', '.join(differing)}: match that, choose another folder, "
            "or pass `overwrite` to train and encode afresh"
        )
    job.results["reused_tokenizer"] = lambda: {"path": folder, "fingerprint": tokenizer.fingerprint}
    return tokenizer


def _add_report(job: Job, request: Any, update: Any, tokenizer: Any, manifests: Any, folder: str) -> None:
    from beam_tok.dataset.ledger import MANIFEST_FILE
    from beam_tok.report.dataset_report import write_dataset_report

    def write_here() -> None:
        manifest = storage.read_json(f"{update.run.dataset}/{MANIFEST_FILE}")
        if not (tokenizer and request.is_up_to_date(manifest)):
            write_dataset_report(manifest, tokenizer or beam_tok.Tokenizer.load(folder), request, update)

    if manifests is None:
        job.steps.append(write_here)
        return
    import apache_beam as beam

    side = tokenizer if isinstance(tokenizer, beam_tok.Tokenizer) else beam.pvalue.AsSingleton(tokenizer)
    _ = manifests | "Report" >> beam.Map(write_dataset_report, side, request, update)
