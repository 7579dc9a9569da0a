"""The commands that run a pipeline. Each returns its exit code."""

import time

from beam_tok.cli.encoding import add_encoding
from beam_tok.cli.job import Given, Job
from beam_tok.cli.process import STARTED
from beam_tok.cli.training import add_counting, add_training, reuse_tokenizer
from beam_tok.cli.watch import watch
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions
from beam_tok.tokenizer.folder import holds_tokenizer
from beam_tok.tokenizer.tokenizer import Tokenizer


def run(given: Given) -> int:
    from beam_tok.cli.reporting import add_run_report

    job = Job(given, STARTED)
    folder, tokenizer = f"{job.output}/tokenizer", None
    if holds_tokenizer(folder) and not given["overwrite"]:
        tokenizer = reuse_tokenizer(job, folder)
    elif given["dry_run"]:
        job.results["would_train"] = lambda: {"path": folder}
    else:
        tokenizer = add_training(job, folder)
    encoding = add_encoding(job, tokenizer, f"{job.output}/tokens")
    if not given["dry_run"]:
        add_run_report(job, tokenizer, encoding)
    return job.finish()


def report(given: Given) -> int:
    from beam_tok.cli.reporting import add_own_report

    job = Job(given, STARTED)
    add_own_report(job)
    return job.finish()


def train(given: Given) -> int:
    job = Job(given, STARTED)
    add_training(job, job.output)
    return job.finish()


def count(given: Given) -> int:
    job = Job(given, STARTED)
    add_counting(job)
    return job.finish()


def encode(given: Given) -> int:
    job = Job(given, STARTED)
    tokenizer = Tokenizer.load(given["tokenizer"])
    if not given["watch"]:
        add_encoding(job, tokenizer, job.output)
        return job.finish()
    if given["overwrite"] or given["dry_run"] or given["prune"]:
        # A folder that is unmounted for a moment would otherwise be pruned.
        raise BeamTokError("--watch cannot go with --overwrite, --prune or --dry-run: do that in a run of its own")
    job.given = given | {"dry_run": True}
    add_encoding(job, tokenizer, job.output)  # a mistake in the options should end the command at once

    def one_pass() -> None:
        job = Job(given, time.monotonic())
        add_encoding(job, tokenizer, job.output)
        if "dataset" in job.results:
            job.finish()

    return watch(job.corpora, ReadOptions(**job.reading), one_pass)
