"""The steps that write a bounded collection of encoded batches to a dataset."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton
from apache_beam.transforms.window import GlobalWindows

from beam_tok import storage
from beam_tok.corpus.batch import Batch
from beam_tok.dataset import ledger
from beam_tok.dataset.commit import Outcome, commit_file, commit_if_complete, commit_rows
from beam_tok.dataset.finishing import finish_run
from beam_tok.dataset.manifest import Manifest
from beam_tok.dataset.publishing import remove_shard
from beam_tok.dataset.run import Run
from beam_tok.dataset.stager import Staged, Stager
from beam_tok.errors import BeamTokError
from beam_tok.transforms._beam.guard import in_global_window
from beam_tok.transforms._beam.lineage import Records

UNNAMED = "rows"  # This shard holds the rows that belong to no file, unless the user gives them a name.
_NO_FILE = ""


class Filing(NamedTuple):
    """How rows are divided into shards."""

    by_file: bool  # If this is true, a row that is known to come from a file goes into that file's shard.
    name: str | None = None  # All other rows go into the shard of this name. It is None if there can be no others.
    max_reject_rate: float | None = None  # If this is given, it applies in place of each file's own.


def write_records(records: Records, begun: beam.PCollection, filing: Filing) -> beam.PCollection:
    """Add the steps that write the records. `begun` is a collection of one Run, and the result one of the manifest."""
    run = AsSingleton(begun)
    accounts = (own | f"Account{n}" >> beam.Map(Batch.without_rows) for n, own in enumerate(records.accounts))
    staged = [
        in_global_window(batches, f"Unwindow{number}")
        | f"Stage{number}" >> beam.ParDo(_Stage(filing), run).with_output_types(tuple[str, Any])
        for number, batches in enumerate((records.batches, *accounts))
    ]
    by_shard = (
        staged[0] if len(staged) == 1 else staged | "AllStaged" >> beam.Flatten()
    ) | "ByShard" >> beam.GroupByKey()
    results = by_shard | "Commit" >> beam.FlatMap(_commit, run, filing)
    return begun | "Finish" >> beam.Map(_finish, AsList(results), filing)


def refuse_second_writer(pipeline: beam.Pipeline, run: Run, name: str | None) -> None:
    """Refuse two steps of one pipeline that would replace each other's rows.

    That happens if they write the same shard, or if either of them overwrites the dataset.
    """
    others = vars(pipeline).setdefault("_beam_tok_writes", {}).setdefault(run.dataset, {})
    if (name and name in others) or (others and (run.overwrite or any(others.values()))):
        raise BeamTokError(f"two steps write to {run.dataset}: give each its own `name`, and neither `overwrite`")
    others[name] = run.overwrite


def refuse_unnamed_beside_files(run: Run, *, writes_files: bool) -> None:
    """Refuse to mix the unnamed shard with shards of files.

    Rows that can no longer be traced to their files may be the same records that those files' shards hold.
    """
    if run.overwrite:
        return
    if writes_files:
        is_mixed = (
            storage.describe(ledger.marker_path(run.dataset, ledger.key_for(UNNAMED), run.generation)) is not None
        )
    else:
        is_mixed = any(marker.path and marker.counts["records"] for marker in ledger.read_contents(run.dataset).markers)
    if is_mixed:
        raise BeamTokError(
            f"{run.dataset} would hold some rows by file and some that name no file, and those may be the same records "
            "twice: pass `overwrite`, or give WriteTokens a `name` for the rows that name no file"
        )


class _Stage(beam.DoFn):
    def __init__(self, filing: Filing) -> None:
        self._filing = filing

    def start_bundle(self) -> None:
        self._stager: Stager | None = None

    def process(self, batch: Batch, run: Run) -> Iterator[Any]:
        self._run, self._stager = run, self._stager or Stager(run)
        return map(self._keyed_by_file, self._stager.write(batch))

    def finish_bundle(self) -> Iterator[Any]:
        return map(self._keyed_by_file, self._stager.close() if self._stager else ())

    def _keyed_by_file(self, part: Staged) -> Any:
        by_file, name, max_reject_rate = self._filing
        outcome = commit_if_complete(self._run, part, max_reject_rate) if name is None else None
        source = part.shard.source if by_file and part.shard else _NO_FILE
        return GlobalWindows.windowed_value((source, outcome or part))


def _commit(shard: tuple[str, Iterable[Any]], run: Run, filing: Filing) -> list[Outcome | Staged]:
    """Commit one file's shard.

    Rows that belong to no file are passed on, to be published only if every file is sound.
    """
    source, parts = shard[0], list(shard[1])
    if committed := [part for part in parts if isinstance(part, Outcome)]:
        return [committed[0]]
    if source == _NO_FILE:
        return parts
    return [commit_file(run, parts, filing.max_reject_rate, edited=filing.name is not None)]


def _finish(run: Run, results: list[Outcome | Staged], filing: Filing) -> Manifest:
    outcomes = [result for result in results if isinstance(result, Outcome)]
    parts = [result for result in results if isinstance(result, Staged)]
    if filing.name and not any(outcome.problem for outcome in outcomes):
        outcomes += _commit_other_rows(run, filing.name, parts, filing, outcomes)
    return finish_run(run, outcomes)


def _commit_other_rows(run: Run, name: str, parts: list[Staged], filing: Filing, files: list[Outcome]) -> list[Outcome]:
    if any(part.files or part.receipt.failure for part in parts):
        return [commit_rows(run, name, parts, filing.max_reject_rate)]
    if earlier := ledger.read_marker(run.dataset, ledger.key_for(name), run.generation):
        markers = (ledger.read_marker(run.dataset, outcome.key, run.generation) for outcome in files)
        if not any(marker and marker.counts["records"] for marker in markers):
            return [Outcome(earlier.key, f"there are no rows to write as {name!r}, so its earlier rows stay")]
        remove_shard(run.dataset, earlier)  # These rows are now filed under their files.
    return []
