"""Judges a shard once all of it is staged, and publishes it if it is sound."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from beam_tok import storage
from beam_tok.corpus.digests import combine_digests
from beam_tok.corpus.formats import format_label
from beam_tok.corpus.receipts import find_problem, sum_receipts
from beam_tok.dataset import ledger
from beam_tok.dataset.ledger import Marker, PartName, key_for
from beam_tok.dataset.parts import StagedFile
from beam_tok.dataset.publishing import publish
from beam_tok.dataset.run import Run
from beam_tok.dataset.stager import Staged
from beam_tok.options import ReadOptions
from beam_tok.stores.store import ChangedWhileRead

UNKNOWN_KEPT = 20
_MOST_WAITING_SHARDS = 1000

# This holds the slices that this process has staged but not committed, by staging folder and source.
_waiting: dict[tuple[str, str], dict[int, Staged]] = {}
_waiting_lock = threading.Lock()


class Outcome(NamedTuple):
    key: str
    problem: str | None = None


def commit_if_complete(run: Run, part: Staged, max_reject_rate: float | None) -> Outcome | None:
    """Commit a shard as soon as one process has staged all of it, so that a run that is cut short keeps that work."""
    if not (part.shard and part.first and part.last and part.first.batch == 0 and part.last.ends_slice):
        return None
    with _waiting_lock:
        slices = _waiting.setdefault((run.staging, part.shard.source), {})
        slices[part.first.slice] = part
        if len(slices) < part.first.slices:
            # On a cluster, other workers may have the other slices. The shard is then committed after the shuffle.
            if len(_waiting) > _MOST_WAITING_SHARDS:
                del _waiting[next(iter(_waiting))]
            return None
        del _waiting[run.staging, part.shard.source]
    return commit_file(run, slices.values(), max_reject_rate)


def commit_file(run: Run, parts: Iterable[Staged], max_reject_rate: float | None, *, edited: bool = False) -> Outcome:
    """Publish the rows of one input file, unless it was unreadable or changed while it was read.

    `edited` says that the rows have passed through a step of the user's.
    """
    parts = _in_order(parts)
    shard, reading, place = parts[0].shard, parts[0].reading, parts[0].first
    assert shard is not None and reading is not None and place is not None
    target, receipt = run.plan.targets[shard.source], sum_receipts(part.receipt for part in parts)
    marker = _marker_for(run, target.key, shard.source, parts)._replace(
        replaces=target.replaces,
        path=shard.source,
        real_path=storage.printable(shard.real_path),
        size=shard.size,
        changed=shard.stamp,
        length=receipt.length,
        head=receipt.head,
        opening=receipt.opening,
        digest=combine_digests(receipt.digests),
        slices=place.slices,
        format=format_label(shard.format, reading),
        encoding=reading.encoding,
        max_record_size=int(reading.max_record_size),
        edited=edited,
    )
    problem = _first_problem(shard.source, parts, max_reject_rate)
    if not shard.is_unchanged():
        earlier = ledger.read_marker(run.dataset, marker.key, run.generation)
        if earlier and (earlier.files, earlier.digest) == (marker.files, marker.digest) and not problem:
            marker = earlier._replace(staged=marker.staged)  # An earlier try at this step saw the file unchanged.
        else:
            problem = f"{shard.source}: {ChangedWhileRead()}"
    return _conclude(run, marker, parts, problem, is_new=target.is_new)


def commit_rows(run: Run, name: str, parts: Iterable[Staged], max_reject_rate: float | None) -> Outcome:
    """Publish rows as the shard `name`, in the place of any earlier shard of that name."""
    parts = _in_order(parts)
    marker = _marker_for(run, key_for(name), name, parts)
    return _conclude(run, marker, parts, _first_problem(name, parts, max_reject_rate))


def commit_pane(run: Run, key: str, name: str, parts: list[Staged]) -> Marker:
    """Publish one firing of a stream's window. A stream cannot be run again, so its rejects never fail it."""
    marker = _marker_for(run, key, name, parts)
    _conclude(run, marker, parts, None)
    return marker


def with_files(marker: Marker, dataset: str, files: list[tuple[str, StagedFile]]) -> Marker:
    """Return the marker with these staged files listed as its parts. Each file comes with its kind, "parquet" or
    "jsonl".

    A part's name includes a hash of the shard's contents, so the same bytes get the same names in every run.
    """
    version = ledger.version_of(file.checksum for _, file in files)
    totals, numbered, named = Counter(kind for kind, _ in files), Counter[str](), {}
    for kind, file in files:
        named[str(PartName(marker.key, version, numbered[kind], totals[kind], marker.generation, kind))] = file
        numbered[kind] += 1
    return marker._replace(
        files={name: file.size for name, file in named.items()},
        checksums={name: file.checksum for name, file in named.items()},
        staged={name: file.path[len(dataset) + 1 :] for name, file in named.items()},
    )


def _in_order(parts: Iterable[Staged]) -> list[Staged]:
    """Sort parts by file, and by place within the file.

    Parts made from a user's own elements have no place, and go last.
    """

    def order(part: Staged) -> tuple[object, ...]:
        checksums = sorted(file.checksum for file in part.files.values())
        return part.first is None, part.shard.source if part.shard else "", part.first or (), checksums

    return sorted(parts, key=order)


def _first_problem(name: str, parts: list[Staged], max_reject_rate: float | None) -> str | None:
    """Each file is judged on its own, and a user's own elements are judged together under `name`."""
    by_source = defaultdict(list)
    for part in parts:
        by_source[part.shard.source if part.shard else name].append(part)
    for source, own in by_source.items():
        reading = own[0].reading if own[0].shard and own[0].reading else ReadOptions()
        if max_reject_rate is not None:
            reading = replace(reading, max_reject_rate=max_reject_rate)
        if problem := find_problem(source, sum_receipts(part.receipt for part in own), reading):
            return problem
    return None


def _marker_for(run: Run, key: str, source: str, parts: list[Staged]) -> Marker:
    counts, unknown = Counter(dict.fromkeys(ledger.COUNTS, 0)), Counter[str]()
    for part in parts:
        counts.update(part.counts)
        unknown.update(part.unknown)
    tokenizer = next((part.settings.tokenizer for part in parts if part.settings), "")
    commonest = dict(unknown.most_common(UNKNOWN_KEPT))
    marker = Marker(key, source, {}, dict(counts), commonest, tokenizer=tokenizer, generation=run.generation)
    return with_files(marker, run.dataset, [file for part in parts for file in part.files.items()])


def _conclude(run: Run, marker: Marker, parts: list[Staged], problem: str | None, *, is_new: bool = False) -> Outcome:
    if problem:
        storage.remove(file.path for part in parts for file in part.files.values())
        return Outcome(marker.key, problem)
    # Only published rows give a dataset its settings, so that a first try that failed can be corrected.
    for settings in dict.fromkeys(part.settings for part in parts if part.settings):
        run.claim(settings)
    publish(run.dataset, marker, is_new=is_new)
    return Outcome(marker.key)
