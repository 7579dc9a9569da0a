"""`beam-tok count`."""

from typing import Any

import click

import beam_tok
from beam_tok.cli import flags
from beam_tok.cli.commands import PipelineCommand
from beam_tok.cli.job import Job
from beam_tok.errors import BeamTokError
from beam_tok.options import CountOptions


@click.command(cls=PipelineCommand)
@flags.inputs_and_output("COUNTS", "Folder to write.")
@flags.counting
@flags.specials
@flags.reading
def count(**given: Any) -> int:
    """Store the table of words, to train on later without reading the text again."""
    from beam_tok.dataset.counts import read_index
    from beam_tok.dataset.staging import clear_staging

    job = Job(given)
    if job.output in job.counts:
        raise BeamTokError(f"{job.output} is both an input and the output: choose another folder")
    write = beam_tok.WriteCounts(job.output, overwrite=given["overwrite"])
    _ = read_inputs(job) | beam_tok.CountWords(**flags.chosen(CountOptions, given)) | write
    job.clean_ups.append(lambda: clear_staging(write.staging))
    job.results["counts"] = lambda: (
        {name: value for name, value in read_index(job.output).items() if name in ("corpus", "words", "shares")}
        | {"path": job.output}
    )
    return job.finish()


def read_inputs(job: Job) -> tuple[Any, ...]:
    """Return one collection for each folder of stored counts, and one more for all the text inputs."""
    field = job.given["weight_field"]
    text = [job.read_corpus("counting", () if field in (None, "source") else (field,))[0]] if job.corpora else []
    if not job.corpora and (unused := [name for name in job.reading if name != "keep_columns"]):
        raise BeamTokError(f"`{unused[0]}` does not apply to these inputs, which are all stored counts")
    stored = [job.pipeline | f"ReadCounts{n}" >> beam_tok.ReadCounts(folder) for n, folder in enumerate(job.counts)]
    return (*stored, *text)
