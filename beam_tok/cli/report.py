"""`beam-tok report`."""

from dataclasses import replace
from typing import Any

import click

import beam_tok
from beam_tok import storage
from beam_tok.cli import flags
from beam_tok.cli.commands import PipelineCommand
from beam_tok.cli.job import Job
from beam_tok.errors import BeamTokError

_INSPECTED_SIZE = 64 << 20  # This many bytes of input are inspected token by token, which gives steady figures.


@click.command(cls=PipelineCommand)
@click.argument("inputs", metavar="[INPUT...]", nargs=-1, type=click.Path(readable=False))
@click.option(
    "-t", "--tokenizer", metavar="TOKENIZER", required=True, multiple=True, type=click.Path(), help="Repeat to compare."
)
@click.option("-o", "--output", metavar="PAGE", required=True, type=click.Path(), help="The HTML file to write.")
@flags.no_samples
@flags.as_json
@flags.specials
@flags.reading
def report(**given: Any) -> int:
    """Write a page that shows how well tokenizers suit the INPUT."""
    from beam_tok.report.figures import figures_in
    from beam_tok.report.page import render

    job = Job(given)
    if job.counts:
        raise BeamTokError(f"{job.counts[0]} holds counts, and a report needs text")
    names = storage.strip_common_folders(list(map(storage.printable, given["tokenizer"])))
    request = request_for(job, job.output, names, "all the input")
    tokenizers = list(map(beam_tok.Tokenizer.load, given["tokenizer"]))
    if job.corpora:
        from beam_tok.transforms._beam.report import add_report

        rows, size = job.read_corpus("measuring")
        add_report(replace(request, share=min(1, _INSPECTED_SIZE / max(size, 1))), tokenizers, rows)
    elif job.reading:
        raise BeamTokError(f"`{min(job.reading)}` applies to input files, and none are given")
    else:
        storage.write(request.path, render(request, tokenizers))
    job.results["report"] = lambda: {"path": job.output, "tokenizers": figures_in(storage.read(job.output) or b"")}
    return job.finish()


def request_for(job: Job, path: str, names: list[str], scope: str) -> Any:
    from beam_tok.report.page import Request

    samples, specials = not job.given["no_samples"], job.given["specials"] or "text"
    request = Request(path=path, names=names, scope=scope, samples=samples, specials=specials)
    request.check_target()
    job.results["report"] = lambda: {"path": path}
    return request
