"""Writes a stream's batches to a dataset, each time a window fires."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
import xxhash
from apache_beam.transforms.trigger import AccumulationMode, Always, Repeatedly
from apache_beam.transforms.window import GlobalWindow

from beam_tok.corpus.batch import Batch
from beam_tok.dataset.commit import commit_pane
from beam_tok.dataset.ledger import key_for
from beam_tok.dataset.run import Run
from beam_tok.dataset.settings import read_settings
from beam_tok.dataset.stager import Staged, Stager
from beam_tok.errors import BeamTokError
from beam_tok.private_beam import set_windowing
from beam_tok.transforms._beam.lineage import Records
from beam_tok.transforms._beam.stable_input import StableParDo, has_checkpoints

_LATENESS = 10 * 365 * 86400  # This is ten years, in seconds. Beam's default of zero would drop every late record.


_Pane = tuple[str, list[Staged]]  # A staged pane is its shard's name and its parts.


def write_panes(records: Records, run: Run, name: str, files: int) -> beam.PCollection:
    batches, theirs = records.batches, records.batches.windowing
    if theirs.is_default():
        raise BeamTokError("WriteTokens writes a stream window by window: apply beam.WindowInto before Encode")
    # Rejects from before a user's step can join a pane only if that step has left the windows alone.
    if all(own.windowing == theirs for own in records.accounts):
        for guard in records.guards:
            guard.is_on = False
        if accounts := [own | f"Account{n}" >> beam.FlatMap(_account_of) for n, own in enumerate(records.accounts)]:
            batches = (batches, *accounts) | "WithAccounts" >> beam.Flatten()
    keyed = batches | "Spread" >> beam.Map(_spread, files).with_output_types(tuple[int, Batch])
    # The user's windows and trigger stay, but no row may be written twice or be dropped for being late.
    lateness = max(_LATENESS, theirs.allowed_lateness)

    def group(pairs: beam.PCollection, label: str, trigger: Any) -> beam.PCollection:
        set_windowing(
            pairs, beam.Windowing(theirs.windowfn, trigger, AccumulationMode.DISCARDING, allowed_lateness=lateness)
        )
        return pairs | label >> beam.GroupByKey()

    # After a failure, a runner may fire a pane again with other records. So a pane is first only staged, and is
    # published after a second shuffle has stored the list of its files. Beam's Reshuffle would drop late panes.
    may_finish = bool(theirs.triggerfn.may_lose_data(theirs))
    stage = beam.FlatMap(_stage, run, name).with_output_types(tuple[str, Any])
    staged = (
        group(keyed, "GroupByKey", Repeatedly(theirs.triggerfn) if may_finish else theirs.triggerfn) | "Stage" >> stage
    )
    step = StableParDo if has_checkpoints(staged.pipeline) else beam.ParDo
    return group(staged, "Stabilise", Always()) | "Publish" >> step(_Publish(run))


def _account_of(batch: Batch) -> list[Batch]:
    return [batch.without_rows()] if batch.rejects or batch.receipt.with_specials else []


def _spread(batch: Batch, files: int) -> tuple[int, Batch]:
    first_id = batch.records["id"][:1].to_pylist() if len(batch) else []
    return zlib.crc32(str(first_id).encode()) % files, batch


def _stage(
    group: tuple[int, Iterable[Batch]],
    run: Run,
    name: str,
    window: Any = beam.DoFn.WindowParam,
    pane: Any = beam.DoFn.PaneInfoParam,
) -> Iterator[tuple[str, _Pane]]:
    run = _in_current_generation(run)
    # Panes are numbered from 0 again when a job restarts, so a pane is also named by a hash of its records.
    # That hash is a sum, because the records may come in any order.
    stager, contents = Stager(run), 0
    parts: list[Staged] = []
    for batch in group[1]:
        parts += stager.write(batch)
        rows = zip(batch.records["id"].to_pylist(), batch.records["token_ids"], strict=True) if len(batch) else ()
        contents += sum(xxhash.xxh3_64_intdigest(own.encode() + ids.values.to_numpy().tobytes()) for own, ids in rows)
        contents += sum(xxhash.xxh3_64_intdigest(reject.raw) for reject in batch.rejects)
    parts += stager.close()
    if not any(part.files for part in parts):
        return
    prefix = ""
    if not isinstance(window, GlobalWindow):
        name = f"{name}/{window.start.to_rfc3339()}/{window.end.to_rfc3339()}"
        prefix = f"{window.start.to_utc_datetime():%Y%m%dT%H%M%SZ}-"
    yield prefix + key_for(f"{name}{group[0]} {pane.index} {contents}"), (name, parts)


class _Publish(beam.DoFn):
    def __init__(self, run: Run) -> None:
        self._run = run

    def process(self, keyed: tuple[str, Iterable[_Pane]]) -> Iterator[dict[str, Any]]:
        for name, parts in keyed[1]:
            marker = commit_pane(_in_current_generation(self._run), keyed[0], name, parts)
            yield {"source": marker.source, **marker.counts, "files": list(marker.files)}


def _in_current_generation(run: Run) -> Run:
    settings = read_settings(run.dataset)
    return replace(run, generation=settings.generation if settings else 0)
