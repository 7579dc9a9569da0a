"""`beam-tok encode`."""

import time
from typing import TYPE_CHECKING, Any

import click

import beam_tok
from beam_tok import storage
from beam_tok.cli import flags
from beam_tok.cli.commands import PipelineCommand
from beam_tok.cli.job import Given, Job
from beam_tok.errors import BeamTokError

if TYPE_CHECKING:
    from beam_tok.dataset.update import Update

_CHOICES = ("bos", "eos", "specials", "prune", "overwrite", "max_unk_rate")


@click.command(cls=PipelineCommand)
@flags.tokenizer
@flags.inputs_and_output("DATASET", "Folder of Parquet files to write.")
@flags.writing
@flags.specials
@click.option("--watch", is_flag=True, help="Keep running, and encode files as they arrive.")
@flags.reading
def encode(**given: Any) -> int:
    """Encode to Parquet those files that DATASET lacks, or that have changed."""
    job = Job(given)
    tokenizer = beam_tok.Tokenizer.load(given["tokenizer"])
    if given["watch"]:
        return _watch(job, tokenizer)
    add_encode_steps(job, tokenizer, job.output)
    return job.finish()


def update_for(job: Job, dataset: str) -> Update:
    from beam_tok.dataset.update import Update

    if job.counts:
        raise BeamTokError(f"{job.counts[0]} holds counts, which can be trained on but not encoded")
    return Update.of(job.corpora, dataset, watching=job.given.get("watch", False), **_choices(job.given), **job.reading)


def add_encode_steps(job: Job, tokenizer: Any, dataset: str, trained_into: str = "") -> Any:
    """Add the steps that bring the dataset up to date.

    `tokenizer` is a loaded `Tokenizer`, or else what `add_training` returned for `trained_into`. Return a collection
    that holds the manifest, or None if no pipeline is needed.
    """
    from beam_tok.dataset import ledger
    from beam_tok.dataset.batch_encoder import token_settings_of
    from beam_tok.jobs.encoding import encode_here

    update, is_loaded = update_for(job, dataset), isinstance(tokenizer, beam_tok.Tokenizer)
    token_settings = token_settings_of(tokenizer, update.encode) if is_loaded else None
    if job.given["dry_run"]:
        plan = update.begin(token_settings, dry_run=True).plan.to_json(prune=update.run.prune)
        job.results |= {"plan": lambda: plan | {"dry_run": True}, "skipped": lambda: plan["skipped"]}
        return None

    # A local run plans here, so that it starts no pipeline if there is nothing to do. On a cluster, a worker plans.
    begun = update.begin(token_settings) if is_loaded and (job.is_local or update.watching) else None
    if update.watching and begun and not begun.plan.to_encode and not ledger.list_markers(dataset):
        return None
    stored: dict[str, Any] = {}

    def manifest() -> dict[str, Any]:
        stored.update(stored or storage.read_json(f"{dataset}/{ledger.MANIFEST_FILE}"))
        return stored

    job.results |= {
        "engine": lambda: tokenizer.model.engine_name if is_loaded else "beam_tok",
        "plan": lambda: manifest()["last_run"]["plan"] | {"dry_run": False},
        "skipped": lambda: manifest()["last_run"]["plan"]["skipped"],
        "dataset": lambda: _shortened(manifest(), dataset),
    }
    size = sum(shard.size for shard in begun.plan.to_encode) if begun else job.phases[0][2] if job.phases else 0
    job.phases.append(("bytes", "encoding", size))
    job.clean_ups.append(update.run.abandon)

    def encode_in_threads() -> None:
        loaded = tokenizer if is_loaded else beam_tok.Tokenizer.load(trained_into)
        stored.update(
            encode_here(update, begun or update.begin(token_settings_of(loaded, update.encode)), loaded, job.sharing)
        )

    if not job.uses_beam or (begun and not begun.plan.to_encode):
        if not begun:  # A dataset that these rows cannot join is refused now, and not after the training.
            update.run.check(update.wanted(None))
        job.steps.append(encode_in_threads)
        return None
    step = beam_tok.UpdateDataset(job.corpora, tokenizer, dataset, **_choices(job.given), **job.reading)
    step.update, step.begun = update, begun if job.is_local else None
    return job.pipeline | step


def _watch(job: Job, tokenizer: beam_tok.Tokenizer) -> int:
    from beam_tok.cli.watch import watch
    from beam_tok.dataset.ledger import MANIFEST_FILE

    given, manifest = job.given, f"{job.output}/{MANIFEST_FILE}"
    if given["overwrite"] or given["dry_run"] or given["prune"]:
        # With `prune`, a folder that is unmounted for a moment would lose its rows.
        raise BeamTokError("`watch` cannot go with `overwrite`, `prune` or `dry_run`: do that in a run of its own")
    job.given = given | {"dry_run": True}
    add_encode_steps(job, tokenizer, job.output)  # This dry run makes a mistake in the options end the command at once.

    def one_pass() -> None:
        job, before = Job(given, time.monotonic()), storage.describe(manifest)
        try:
            add_encode_steps(job, tokenizer, job.output)
            if "dataset" in job.results:
                job.finish()
        except Exception:
            # One file failed, but the others were written, so the summary is still worth printing.
            if "dataset" in job.results and storage.describe(manifest) != before:
                job.print_summary()
            raise

    return watch(job.corpora, update_for(job, job.output).reading, one_pass)


def _choices(given: Given) -> dict[str, Any]:
    return {name: given[name] for name in _CHOICES}


def _shortened(manifest: dict[str, Any], dataset: str) -> dict[str, Any]:
    """The manifest without the lists that grow with the number of shards."""
    last_run = {name: value for name, value in manifest["last_run"].items() if name != "plan"}
    return {name: value for name, value in manifest.items() if name != "shards"} | {
        "last_run": last_run,
        "path": dataset,
    }
