"""`beam-tok train`."""

from typing import Any

import click

import beam_tok
from beam_tok import storage
from beam_tok.cli import flags
from beam_tok.cli.commands import PipelineCommand
from beam_tok.cli.count import read_inputs
from beam_tok.cli.job import Job
from beam_tok.options import ReadOptions, TrainOptions

_SHOWN = ("fingerprint", "options", "corpus", "vocabulary", "rounds", "shares")


@click.command(cls=PipelineCommand)
@flags.inputs_and_output("TOKENIZER", "Folder to write.")
@flags.training
@flags.counting
@flags.specials
@flags.reading
def train(**given: Any) -> int:
    """Train a tokenizer on any mix of text and stored counts."""
    job = Job(given)
    add_training(job, job.output)
    return job.finish()


def add_training(job: Job, folder: str) -> Any:
    """Add the training steps to the job. If it uses Beam, return a collection that will hold the tokenizer."""
    from beam_tok.tokenizer.folder import TRAINING_FILE

    chosen, trained = flags.chosen(TrainOptions, job.given), None
    if job.uses_beam:
        step = beam_tok.TrainBpe(folder, overwrite=job.given["overwrite"], **chosen)
        trained, options = read_inputs(job) | step, step.options
    else:
        options = _add_training_here(job, folder, chosen)
    job.phases.append(("merges", "merging", options.add or options.merges or options.most_tokens))

    def result() -> dict[str, Any]:
        record = storage.read_json(f"{folder}/{TRAINING_FILE}")
        shown = {name: record[name] for name in _SHOWN if name in record} | {"path": folder}
        if extension := record.get("extension"):
            shown["extension"] = {name: value for name, value in extension.items() if name != "tokens"}
        return shown

    job.results["training"] = result
    return trained


def _add_training_here(job: Job, folder: str, chosen: dict[str, Any]) -> TrainOptions:
    from beam_tok.jobs.recipe import check_output, refuse_settled_options
    from beam_tok.jobs.training import corpus_of, train_here
    from beam_tok.jobs.weights import has_targets

    refuse_settled_options(chosen)
    options, reading, overwrite = TrainOptions(**chosen), ReadOptions(**job.reading), job.given["overwrite"]
    shards = job.list_corpus("counting", passes=1 + has_targets(options) + bool(options.phrases))
    check_output(folder, overwrite=overwrite)
    job.steps.append(
        lambda: train_here(corpus_of(shards, reading, options, job.sharing), options).save(folder, overwrite=overwrite)
    )
    return options
