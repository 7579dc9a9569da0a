"""The step that brings a dataset up to date."""

from typing import Any, NamedTuple

import beam_tok
from beam_tok.cli.job import Job
from beam_tok.dataset import ledger
from beam_tok.dataset.manifest import finish_run
from beam_tok.dataset.plan import Plan
from beam_tok.dataset.update import Update
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions, check_unk_rate
from beam_tok.tokenizer.tokenizer import Tokenizer


class Encoding(NamedTuple):
    rows: Any
    encoded: Any
    size: int  # of the files to read


def add_encoding(job: Job, tokenizer: Any, dataset: str) -> Encoding | None:
    """`tokenizer` is loaded, in training, or None in a dry run. The result is None if nothing needs encoding."""
    if job.counts:
        raise BeamTokError(f"{job.counts[0]} holds counts, which can be trained on but not encoded")
    given, max_unk_rate = job.given, check_unk_rate(job.given["max_unk_rate"])
    update = Update(
        inputs=job.corpora,
        dataset=dataset,
        reading=ReadOptions(**job.reading),
        eos=given["eos"],
        prune=given["prune"],
        overwrite=given["overwrite"],
        watching=given.get("watch", False),
    )
    loaded = isinstance(tokenizer, Tokenizer)
    plan, contents = update.plan(tokenizer.fingerprint if loaded else None)
    job.results["plan"] = lambda: _described(plan, update, dry_run=given["dry_run"])
    if given["dry_run"]:
        return None

    if loaded and not plan.to_encode:
        if update.watching and not contents.markers:
            return None
        update.begin(plan)
        contents = ledger.read_contents(dataset) if plan.moved or (plan.absent and update.prune) else contents
        manifest = finish_run(dataset, contents, [], max_unk_rate)
        job.results["dataset"] = lambda: _without_shards(manifest, dataset)
        return None

    from beam_tok.transforms.update_dataset import read_needed

    if not update.overwrite:
        update.begin(plan)  # so that the workers' own plan need not hash moved files again
    write = beam_tok.WriteTokens(dataset, max_unk_rate=max_unk_rate)
    # Reading again is cheaper than holding the corpus until training ends.
    rows = read_needed(job.pipeline, update, tokenizer)
    encoding = Encoding(rows, rows | beam_tok.Encode(tokenizer, eos=update.eos), sum(s.size for s in plan.to_encode))
    _ = encoding.encoded | write
    job.phases.append(("bytes", "encoding", encoding.size))
    job.staging.append(write.staging)
    job.results["dataset"] = lambda: _without_shards(ledger.read_json(f"{dataset}/{ledger.MANIFEST_FILE}"), dataset)
    return encoding


def _described(plan: Plan, update: Update, *, dry_run: bool) -> dict[str, Any]:
    absent = [marker.path for marker in plan.absent]
    return {
        "dry_run": dry_run,
        "new": [shard.source for shard in plan.new],
        "changed": [shard.source for shard in plan.changed],
        "unchanged": plan.unchanged,
        "moved": [{"from": old, "to": new} for old, new in plan.moved],
        "pruned": absent if update.prune else [],
        "kept": 0 if update.prune else len(absent),
        "lookalikes": [] if update.prune else [marker.path for marker in plan.lookalikes()],
    }


def _without_shards(manifest: dict[str, Any], dataset: str) -> dict[str, Any]:
    return {name: value for name, value in manifest.items() if name != "shards"} | {"path": dataset}
