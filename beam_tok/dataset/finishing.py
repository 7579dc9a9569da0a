"""Ends a run: carries out the rest of its plan, writes the manifest, and writes `_SUCCESS` if the dataset is whole."""

from collections import Counter
from collections.abc import Iterable

from beam_tok import storage
from beam_tok.dataset import ledger, marker_cache, publishing
from beam_tok.dataset.commit import Outcome
from beam_tok.dataset.ledger import Contents, Marker
from beam_tok.dataset.manifest import Manifest, make_manifest
from beam_tok.dataset.rewriting import rewrite_shard
from beam_tok.dataset.run import Run
from beam_tok.dataset.settings import REPAIR, DamagedSettings, Settings, read_settings
from beam_tok.dataset.staging import clear_staging
from beam_tok.errors import BeamTokError

_EMPTY = "the corpus is empty: it has no records to encode"


def finish_run(run: Run, outcomes: Iterable[Outcome]) -> Manifest:
    """Finish the run and return its manifest.

    If there was a problem, write the manifest and then raise BeamTokError.
    """
    dataset, outcomes = run.dataset, list(outcomes)
    failures = sorted(outcome.problem for outcome in outcomes if outcome.problem)
    written = {outcome.key for outcome in outcomes if not outcome.problem}
    if not _has_begun(run):
        clear_staging(run.staging)
        raise BeamTokError(f"{(failures or [_EMPTY])[0]}; nothing was overwritten")
    publishing.require_generation(dataset, run.generation)
    _apply_plan(run, prune=run.prune and not failures)
    settings = read_settings(dataset)
    unchanged = run.contents
    while True:
        contents, unchanged = unchanged or publishing.recover(dataset, run.generation), None
        if settings and _free_reused_paths(run, settings, contents):
            continue
        whole = [marker for marker in contents.markers if marker.is_whole(contents.parts)]
        problems = failures + find_problems(dataset, settings, contents)
        if lost := written - {marker.key for marker in contents.markers}:
            problems.append(f"{len(lost):,} shards were removed by another run meanwhile; run again")
        if not problems and not any(marker.counts["records"] for marker in whole):
            problems.append(_EMPTY)
        plan = run.plan.to_json(prune=run.prune and not failures)
        tokenizer = settings.tokenizer if settings else None
        manifest = make_manifest(
            dataset, tokenizer, whole, written=written, problems=problems, plan=plan, max_unk_rate=run.max_unk_rate
        )
        write_verdict(dataset, run.staging, manifest, success=not problems)
        # If another run has changed a marker since it was read, the verdict may be out of date.
        if ledger.list_markers(dataset) == contents.listed:
            marker_cache.save(f"{dataset}/{ledger.MARKERS}", contents.listed)
            break
        ledger.withdraw_success(dataset)
    clear_staging(run.staging)
    if problems:
        more = f" (and {len(problems) - 1} more: see {ledger.MANIFEST_FILE})" if len(problems) > 1 else ""
        raise BeamTokError(problems[0] + more)
    return manifest


def find_problems(dataset: str, settings: Settings | None, contents: Contents) -> list[str]:
    """What keeps the dataset from being whole, as far as its ledger and the sizes of its files can show."""
    problems = publishing.ledger_problems(dataset, contents)
    for marker in contents.markers:
        if not marker.is_whole(contents.parts):
            name = next(name for name, size in marker.files.items() if contents.parts.get(name) != size)
            remedy = "encode that file again, or drop its rows with `prune`" if marker.path else "write its rows again"
            problems.append(
                f"{dataset}/{name} is missing or damaged, so {marker.path or marker.source} is incomplete: {remedy}"
            )
        elif settings and marker.tokenizer not in ("", settings.tokenizer):
            problems.append(f"the rows of {marker.source} are from another tokenizer than the dataset's: {REPAIR}")
    return problems


def write_verdict(dataset: str, staging: str, manifest: Manifest, *, success: bool) -> None:
    storage.write_json(f"{dataset}/{ledger.MANIFEST_FILE}", manifest)
    if not success:
        ledger.withdraw_success(dataset)
        return
    for folder in (f"{dataset}/{ledger.MARKERS}", f"{dataset}/{ledger.REJECTED}", dataset):
        storage.flush_folder(folder)
    ledger.write_success(dataset, staging)


def _has_begun(run: Run) -> bool:
    """Whether this run's generation exists yet.

    An overwrite starts its generation only when it first publishes rows.
    """
    try:
        settings = read_settings(run.dataset)
    except DamagedSettings:
        return False
    return (settings.generation if settings else 0) >= run.generation


def _apply_plan(run: Run, *, prune: bool) -> None:
    """Remove shards and record new paths. This comes last, so that a run that is refused has removed nothing."""

    def is_as_planned(marker: Marker) -> bool:
        latest = ledger.read_marker(run.dataset, marker.key, marker.generation)
        return latest is not None and latest.files == marker.files and not latest.removed

    def restamp(marker: Marker) -> None:
        if is_as_planned(marker):
            ledger.write_marker(run.dataset, marker)

    for marker in filter(is_as_planned, run.plan.redundant + (run.plan.absent if prune else [])):
        publishing.remove_shard(run.dataset, marker)
    storage.map_requests(restamp, run.plan.restamped, near=run.dataset)


def _free_reused_paths(run: Run, settings: Settings, contents: Contents) -> bool:
    """Rename the rows of each moved file whose old path now belongs to another file. Return whether there were any.

    Say that a.txt was moved to b.txt, and a new a.txt appeared. A row's default id is made from its file's path, so
    both files would have the id `a.txt:0` unless the old rows were renamed to b.txt.
    """
    uses = Counter(marker.source for marker in contents.markers if marker.path)
    moved = (m for m in contents.markers if m.path not in ("", m.source) and m.is_whole(contents.parts))
    displaced = [marker for marker in moved if uses[marker.source] > 1]
    for marker in displaced:
        rewrite_shard(run.dataset, run.staging, settings, marker, source=marker.path)
    return bool(displaced)
