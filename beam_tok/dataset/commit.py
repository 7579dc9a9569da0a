"""Publishes a shard's staged files, with no lock, so that any step may be cut short or done twice.

The old parts go, then the marker is written, then the new parts are moved in. So every published
file is listed by a marker, and a marker with a file missing tells the next run to do that shard again.
"""

import functools
import threading
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import xxhash

from beam_tok import storage
from beam_tok.corpus.batch import Receipt
from beam_tok.corpus.digests import combine_digests, head_digest
from beam_tok.corpus.shards import key_for
from beam_tok.dataset import ledger
from beam_tok.dataset.ledger import Marker
from beam_tok.dataset.parts import Staged

UNKNOWN_KEPT = 20


# The slices that this process has staged, by staging folder and shard.
_staged: dict[tuple[str, str], dict[int, Staged]] = {}
_staged_lock = threading.Lock()


class Outcome(NamedTuple):
    key: str
    problem: str | None = None


def commit_if_complete(dataset: str, staging: str, part: Staged) -> Outcome | None:
    """Commit a shard as soon as one process has staged all of it, so that a run cut short keeps that work."""
    if not (part.origin and part.first == 0 and part.receipt):
        return None
    with _staged_lock:
        slices = _staged.setdefault((staging, part.origin.shard.key), {})
        slices[part.origin.number] = part
        if len(slices) < part.origin.of:
            return None
        del _staged[staging, part.origin.shard.key]
    return commit_shard(dataset, slices.values())


def commit_shard(dataset: str, parts: Iterable[Staged]) -> Outcome:
    """Publish all the slices of one input file, unless it was unreadable or changed as it was read."""
    parts = sorted(parts, key=lambda part: (part.origin and part.origin.number, part.first))
    origin, settings = parts[0].origin, parts[0].settings
    assert origin is not None
    shard = origin.shard
    receipt = functools.reduce(Receipt.then, (part.receipt for part in parts if part.receipt))
    digest = combine_digests(receipt.digests)
    layout = [(part.origin and part.origin.number, part.first, part.last) for part in parts]
    version = f"{shard.source}{digest}{layout}{shard.format}{settings['encoding']}{receipt.rejects}"
    marker, moves = _describe(shard.key, shard.source, version, parts)

    problem = receipt.problem(shard.source, settings["max_reject_rate"])
    if not shard.is_unchanged():
        earlier = ledger.read_marker(dataset, shard.key)
        if earlier and earlier.files == marker.files:  # an earlier try saw it unchanged
            _publish(dataset, earlier, moves)
            return Outcome(shard.key)
        if not problem or storage.describe(shard.path):
            problem = f"{shard.source}: it changed while it was being read; run again once it is complete"
    if problem:
        storage.remove(moves)
        return Outcome(shard.key, problem)
    marker = marker._replace(
        path=shard.source,
        size=shard.size,
        changed=shard.stamp,
        head=head_digest(shard),
        digest=digest,
        slices=origin.of,
        format=shard.format,
        encoding=settings["encoding"],
        max_record_size=settings["max_record_size"],
    )
    _publish(dataset, marker, moves)
    return Outcome(shard.key)


def commit_rows(dataset: str, name: str, parts: Iterable[Staged], max_reject_rate: float) -> Outcome:
    """Publish a user's own rows as the shard `name`, in place of any earlier shard of that name."""
    parts = sorted(parts, key=lambda part: sorted(part.files.values()))
    marker, moves = _describe(key_for(name), name, str([part.files for part in parts]), parts)
    receipt = Receipt(marker.counts["records"], marker.counts["rejects"], max(part.a_reason for part in parts))
    if problem := receipt.problem(name, max_reject_rate):
        return Outcome(marker.key, problem)
    _publish(dataset, marker, moves)
    return Outcome(marker.key)


def commit_pane(dataset: str, name: str, prefix: str, version: str, parts: list[Staged]) -> Marker:
    """Publish one firing of a stream's window. Only a firing of the same name and version is replaced."""
    marker, moves = _describe(prefix + key_for(name + version), name, version, parts)
    _publish(dataset, marker, moves)
    return marker


def _describe(key: str, source: str, version: str, parts: list[Staged]) -> tuple[Marker, dict[str, str]]:
    """The marker, and each staged file's published name. Equal contents get equal names in any run."""
    stem = f"part-{key}-{xxhash.xxh3_64_hexdigest(version.encode())[:12]}"
    moves, sizes = {}, {}
    counts, unknown = Counter[str](), Counter[str]()
    for number, part in enumerate(parts):
        counts.update(part.counts)
        unknown.update(part.unknown)
        for kind, file in part.files.items():
            name = f"{ledger.REJECTED + '/' if kind == 'jsonl' else ''}{stem}-{number:05}.{kind}"
            moves[file.path], sizes[name] = name, file.size
    return Marker(key, source, sizes, dict(counts), dict(unknown.most_common(UNKNOWN_KEPT))), moves


def _publish(dataset: str, marker: Marker, moves: dict[str, str]) -> None:
    old = ledger.read_marker(dataset, marker.key)
    if old != marker:
        storage.remove(f"{dataset}/{name}" for name in (old.files if old else ()) if name not in marker.files)
        ledger.write_marker(dataset, marker)
    for staged, name in moves.items():
        if storage.describe(staged):  # if not, an earlier try moved it
            storage.move(staged, f"{dataset}/{name}")
    # Another run may have published another version meanwhile. The last marker wins.
    latest = ledger.read_marker(dataset, marker.key)
    storage.remove(f"{dataset}/{name}" for name in marker.files if not latest or name not in latest.files)
