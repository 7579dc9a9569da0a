"""Sums a dataset's markers into `_manifest.json`."""

import contextlib
from collections import Counter, defaultdict
from typing import Any

from beam_tok import storage
from beam_tok.dataset import ledger
from beam_tok.dataset.commit import UNKNOWN_KEPT
from beam_tok.dataset.ledger import Marker
from beam_tok.dataset.settings import FORMAT_VERSION
from beam_tok.errors import BeamTokError

Manifest = dict[str, Any]
_WORST_KEPT = 10


def make_manifest(
    dataset: str,
    tokenizer: str | None,
    markers: list[Marker],
    *,
    written: set[str],
    problems: list[str],
    plan: dict[str, Any],
    max_unk_rate: float | None,
) -> Manifest:
    """Build the manifest.

    `markers` has only the complete shards, and `written` has the keys of those that this run wrote.
    """
    markers = sorted(markers, key=lambda marker: marker.source)
    latest = _latest_keys(dataset, markers)
    return {
        "format_version": FORMAT_VERSION,
        "tokenizer": tokenizer,
        "totals": _totals(markers),
        "unknown_characters": _commonest_unknown(markers),
        "drift": _drift([marker for marker in markers if marker.key in latest], max_unk_rate),
        "identical_shards": _identical(markers),
        "version_1_shards": sum(marker.is_from_version_1 for marker in markers),
        "last_run": {"written": _totals([m for m in markers if m.key in written]), "problems": problems, "plan": plan},
        "shards": [
            {"source": m.source, **m.counts, "files": list(m.files), "latest": m.key in latest} for m in markers
        ],
    }


def _latest_keys(dataset: str, markers: list[Marker]) -> set[str]:
    """The keys of the shards that arrived last. Drift is measured on these.

    If no shard is new, the earlier manifest's choice stands, so that a scheduler's retry gets the same verdict on
    drift. The shards of a run that failed count as new again, because its error hid that verdict.
    """
    seen: set[str] = set()
    flagged: set[str] = set()
    # A missing or damaged manifest is no error here: every shard then counts as new.
    with contextlib.suppress(BeamTokError, LookupError, TypeError):
        earlier = storage.read_json(f"{dataset}/{ledger.MANIFEST_FILE}")
        flagged = {name for shard in earlier["shards"] if shard["latest"] for name in shard["files"]}
        seen = {name for shard in earlier["shards"] for name in shard["files"]}
        seen -= flagged if earlier["last_run"]["problems"] else set()
    arrived = {marker.key for marker in markers if not seen.issuperset(marker.files)}
    return arrived or {marker.key for marker in markers if not flagged.isdisjoint(marker.files)}


def _drift(markers: list[Marker], limit: float | None) -> dict[str, Any]:
    rate = _unknown_rate(_totals(markers))
    worst = sorted(markers, key=lambda marker: -_unknown_rate(marker.counts))[:_WORST_KEPT]
    return {
        "rate": rate,
        "limit": limit,
        "breached": limit is not None and rate > limit,
        "worst_shards": [{"source": m.source, "rate": own} for m in worst if (own := _unknown_rate(m.counts))],
        "unknown_characters": _commonest_unknown(markers),
    }


def _unknown_rate(counts: dict[str, int]) -> float:
    return (counts["unk"] + counts["fallback"]) / max(counts["characters"], 1)


def _commonest_unknown(markers: list[Marker]) -> dict[str, int]:
    unknown = Counter[str]()
    for marker in markers:
        unknown.update(marker.unknown)
    return dict(unknown.most_common(UNKNOWN_KEPT))


def _identical(markers: list[Marker]) -> list[list[str]]:
    copies = defaultdict(list)
    for marker in markers:
        if marker.digest and marker.counts["records"]:
            copies[marker.digest].append(marker.path)
    return [paths for paths in copies.values() if len(paths) > 1]


def _totals(markers: list[Marker]) -> dict[str, int]:
    return {"shards": len(markers)} | {name: sum(marker.counts[name] for marker in markers) for name in ledger.COUNTS}
