"""The steps that write a bounded collection of encoded batches to a dataset."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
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
from beam_tok.dataset.unnamed import mixing_error
from beam_tok.errors import BeamTokError
from beam_tok.transforms._beam.guard import in_global_window
from beam_tok.transforms._beam.lineage import Records

_NO_FILE = ""


class Filing(NamedTuple):
    """How rows are divided into shards."""

    by_file: bool  # If this is true, a row that is known to come from a file goes into that file's shard.
    name: str | None = None  # All other rows go into the shard of this name. It is None if there can be no others.
    max_reject_rate: float | None = None  # If this is given, it applies in place of each file's own.

    def file_of(self, part: Staged) -> str:
        return part.shard.source if self.by_file and part.shard else _NO_FILE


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


def refuse_second_writer(pipeline: beam.Pipeline, run: Run, filing: Filing) -> None:
    """Refuse two steps of one pipeline that could replace each other's rows.

    They could if either overwrites the dataset, or if they write the same named shard. They also could if both write
    by file, unless both store the files' rows untouched, and so agree on any file that they share.
    """
    writers = vars(pipeline).setdefault("_beam_tok_writes", {}).setdefault(run.dataset, [])
    for other, other_overwrites in writers:
        may_disagree = filing.name or other.name
        share_shards = filing.name == other.name or (filing.by_file and other.by_file)
        if run.overwrite or other_overwrites or (may_disagree and share_shards):
            raise BeamTokError(f"two steps write to {run.dataset}: give each its own `name`, and neither `overwrite`")
    writers.append((filing, run.overwrite))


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
        _, name, max_reject_rate = self._filing
        outcome = commit_if_complete(self._run, part, max_reject_rate) if name is None else None
        return GlobalWindows.windowed_value((self._filing.file_of(part), outcome or part))


def _commit(shard: tuple[str, Iterable[Any]], run: Run, filing: Filing) -> list[Outcome | Staged]:
    """Commit one file's shard, if its rows are untouched. Any other rows are passed on, to be judged all together."""
    parts = list(shard[1])
    if committed := [part for part in parts if isinstance(part, Outcome)]:
        return [committed[0]]
    return parts if filing.name else [commit_file(run, parts, filing.max_reject_rate)]


def _finish(run: Run, results: list[Outcome | Staged], filing: Filing) -> Manifest:
    outcomes = [result for result in results if isinstance(result, Outcome)]
    parts = [result for result in results if isinstance(result, Staged)]
    return finish_run(run, _commit_edited(run, filing.name, parts, filing) if filing.name else outcomes)


def _commit_edited(run: Run, name: str, parts: list[Staged], filing: Filing) -> list[Outcome]:
    """Commit rows that the user made, or that have passed through a step of the user's."""
    by_file = defaultdict(list)
    for part in parts:
        by_file[filing.file_of(part)].append(part)
    others = by_file.pop(_NO_FILE, [])
    has_others = any(part.files or part.receipt.failure for part in others)
    earlier = ledger.read_marker(run.dataset, key := ledger.key_for(name), run.generation)
    replaces_rows = earlier or run.plan.changed
    if replaces_rows and not any(part.counts.get("records") or part.receipt.failure for part in parts):
        return [Outcome(key, "there are no rows to write, so the earlier rows stay")]
    # Format version 1 stored every edited row as unnamed. In a later dataset, such rows are another pipeline's.
    if earlier and not has_others and not earlier.is_from_version_1:
        return [Outcome(key, str(mixing_error(run)))]

    commit = partial(commit_file, run, max_reject_rate=filing.max_reject_rate, edited=True)
    outcomes = storage.map_requests(commit, list(by_file.values()), near=run.dataset)
    if any(outcome.problem for outcome in outcomes):
        return outcomes
    if has_others:
        return [*outcomes, commit_rows(run, name, others, filing.max_reject_rate)]
    if earlier:
        remove_shard(run.dataset, earlier)  # These rows are now stored under their files.
    return outcomes
