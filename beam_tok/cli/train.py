"""`beam-tok train`."""

from typing import Any

import click

import beam_tok
from beam_tok import storage
from beam_tok.cli import flags
from beam_tok.cli.commands import PipelineCommand
from beam_tok.cli.count import read_inputs
from beam_tok.cli.job import Job
from beam_tok.options import TrainOptions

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
    """Add the training steps to the job, and return a collection that will hold the tokenizer."""
    from beam_tok.tokenizer.folder import TRAINING_FILE

    step = beam_tok.TrainBpe(folder, overwrite=job.given["overwrite"], **flags.chosen(TrainOptions, job.given))
    trained = read_inputs(job) | step
    job.phases.append(("merges", "merging", step.options.add or step.options.merges or step.options.most_tokens))

    def result() -> dict[str, Any]:
        record = storage.read_json(f"{folder}/{TRAINING_FILE}")
        shown = {name: record[name] for name in _SHOWN if name in record} | {"path": folder}
        if extension := record.get("extension"):
            shown["extension"] = {name: value for name, value in extension.items() if name != "tokens"}
        return shown

    job.results["training"] = result
    return trained
