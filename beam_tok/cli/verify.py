"""`beam-tok verify`."""

from typing import Any

import click

from beam_tok import storage
from beam_tok.cli import flags, outcome, summary
from beam_tok.cli.commands import PipelineCommand
from beam_tok.cli.process import FAILED, with_flags
from beam_tok.cli.progress import show_progress
from beam_tok.cli.terminal import note

_MOST_SHOWN = 20


@click.command(cls=PipelineCommand)
@click.argument("dataset")
@click.option("--repair", is_flag=True, help="Rebuild the ledger, rewrite older parts, and set damaged parts aside.")
@flags.as_json
def verify(dataset: str, repair: bool, json: bool, beam_args: list[str]) -> int:
    """Check every part of DATASET against its checksums, its marker and the dataset's tokenizer."""
    from beam_tok.dataset.ledger import SUCCESS_FILE
    from beam_tok.dataset.repair import repair_dataset
    from beam_tok.dataset.verify import verify_dataset

    if beam_args:  # Beam's options are accepted here only because they say how to reach an object store.
        from beam_tok.transforms._beam.runners import is_local
        from beam_tok.transforms.make_pipeline import make_pipeline

        if not is_local(make_pipeline(beam_args)):
            raise click.UsageError("verify runs on this machine, so it takes no --runner")
    dataset = storage.canonical(dataset)
    with show_progress([("parts", "checking", 0)]):
        results: dict[str, Any] = {"repairs": repair_dataset(dataset)._asdict()} if repair else {}
        verdict = verify_dataset(dataset)
    results["verified"] = {
        "path": dataset,
        "shards": len(verdict.sound_markers),
        "records": sum(marker.counts["records"] for marker in verdict.sound_markers),
        "version_1_shards": sum(marker.is_from_version_1 for marker in verdict.sound_markers),
        "has_success": storage.describe(f"{dataset}/{SUCCESS_FILE}") is not None,
        "problems": list(map(with_flags, verdict.problems)),
    }
    summary.show(outcome.stamped(results, "failed" if verdict.problems else "ok"), as_json=json)
    for problem in results["verified"]["problems"][:_MOST_SHOWN]:
        note(f"error: {problem}")
    return FAILED if verdict.problems else 0
