"""Ends a run: sums the markers into `_manifest.json`, and writes `_SUCCESS` if all went well."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from beam_tok import storage
from beam_tok.dataset import ledger
from beam_tok.dataset.commit import UNKNOWN_KEPT, Outcome
from beam_tok.dataset.ledger import Marker
from beam_tok.errors import BeamTokError

Manifest = dict[str, Any]
_WORST_KEPT = 10


def finish_run(
    dataset: str, contents: ledger.Contents, outcomes: Iterable[Outcome], max_unk_rate: float | None
) -> Manifest:
    """Raises, once the manifest is written, if any shard failed."""
    parts, markers = contents
    storage.remove(f"{dataset}/{name}" for name in parts.keys() - {name for m in markers for name in m.files})
    whole = sorted((marker for marker in markers if marker.is_whole(parts)), key=lambda marker: marker.source)

    outcomes = list(outcomes)
    written = {outcome.key for outcome in outcomes if not outcome.problem}
    problems = sorted(outcome.problem for outcome in outcomes if outcome.problem)
    if lost := written - {marker.key for marker in whole}:
        problems.append(f"{len(lost):,} shards were replaced or removed by another run meanwhile; run again")
    if not problems and not any(marker.counts["records"] for marker in markers):
        problems.append("the corpus is empty: it has no records to encode")
    latest = _latest_keys(dataset, whole)
    manifest = {
        "format_version": ledger.FORMAT_VERSION,
        "tokenizer": (ledger.read_settings(dataset) or {}).get("tokenizer"),
        "totals": _totals(whole),
        "unknown_characters": _commonest_unknown(whole),
        "drift": _drift([marker for marker in whole if marker.key in latest], max_unk_rate),
        "identical_shards": _identical(whole),
        "last_run": {"written": _totals([m for m in whole if m.key in written]), "problems": problems},
        "shards": [{"source": m.source, **m.counts, "files": list(m.files), "latest": m.key in latest} for m in whole],
    }
    ledger.write_json(f"{dataset}/{ledger.MANIFEST_FILE}", manifest)
    if problems:
        ledger.mark_unfinished(dataset)
        more = f" (and {len(problems) - 1} more: see {ledger.MANIFEST_FILE})" if len(problems) > 1 else ""
        raise BeamTokError(problems[0] + more)
    storage.write(f"{dataset}/{ledger.SUCCESS_FILE}", b"\n")  # Beam cannot write an empty file to S3
    return manifest


def _latest_keys(dataset: str, markers: list[Marker]) -> set[str]:
    """The shards that arrived last. So a scheduler's retry, with nothing left to do, gets the same verdict.

    Those of a run that failed count again, because its error hid the verdict.
    """
    seen: set[str] = set()
    flagged: set[str] = set()
    with contextlib.suppress(BeamTokError, LookupError, TypeError):  # it is derived, so it can be done without
        earlier = ledger.read_json(f"{dataset}/{ledger.MANIFEST_FILE}")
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
