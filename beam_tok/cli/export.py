"""`beam-tok export`."""

from typing import Any

import click

import beam_tok
from beam_tok import storage
from beam_tok.cli import flags
from beam_tok.cli.commands import PipelineCommand
from beam_tok.cli.job import Job
from beam_tok.options import EXPORTS, ExportOptions


@click.command(cls=PipelineCommand)
@click.argument("dataset")
@flags.output("OUT", "Folder to write.")
@click.option("--to", required=True, type=click.Choice(EXPORTS), help="Megatron's .bin and .idx, or Parquet rows.")
@click.option("--length", type=int, metavar="N", help="The number of ids in each packed row.")
@click.option("--shuffle", type=int, metavar="SEED", help="Mix the documents of all shards.")
@click.option("--validation", type=float, metavar="SHARE", help="Set this share of the documents apart.")
def export(**given: Any) -> int:
    """Write DATASET as the files that a trainer reads."""
    from beam_tok.dataset.export import folder
    from beam_tok.dataset.export.source import read_source
    from beam_tok.dataset.export.steps import Export, run_export
    from beam_tok.dataset.staging import clear_staging, new_staging
    from beam_tok.training.executor import Threads

    job, chosen = Job(given | {"inputs": ()}), flags.chosen(ExportOptions, given)
    request = Export(storage.canonical(given["dataset"]), job.output, new_staging(job.output), ExportOptions(**chosen))
    tokens = read_source(request.dataset, request.options).tokens
    job.phases += [("tokens", "reading", tokens), ("tokens", "writing", tokens)]
    if job.uses_beam:
        step = beam_tok.ExportTokens(request.dataset, job.output, overwrite=given["overwrite"], **chosen)
        request, _ = step.export, job.pipeline | step
    else:
        folder.check_target(job.output, request.dataset, overwrite=given["overwrite"])
        job.steps.append(lambda: run_export(Threads(spill=job.temp_folder()), request, [b""]))
    job.clean_ups.append(lambda: clear_staging(request.staging))
    job.results["export"] = lambda: storage.read_json(f"{job.output}/{folder.INDEX_FILE}") | {"path": job.output}
    return job.finish()
