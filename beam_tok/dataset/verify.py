"""Checks every part of a dataset against its checksums, its marker and the dataset's tokenizer."""

import json
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from beam_tok import progress, storage
from beam_tok.dataset import ledger, publishing
from beam_tok.dataset.finishing import find_problems
from beam_tok.dataset.ledger import Contents, Marker
from beam_tok.dataset.parts import ORIGIN_KEY, count_rows, open_part, rejects_in, rows_in, tokenizer_of
from beam_tok.dataset.run import with_recorded_eos
from beam_tok.dataset.settings import REPAIR, SETTINGS_FILE, UNRECORDED, Settings, read_settings
from beam_tok.errors import BeamTokError
from beam_tok.jit.threads import in_threads


class PartFacts(NamedTuple):
    """What reading a whole part shows."""

    checksum: str
    counts: dict[str, int]
    tokenizer: str = ""
    last_ids: frozenset[int] = frozenset()  # These are the distinct ids that the part's rows end in.
    # At most two are kept, which is enough to show whether all the rows have one source.
    sources: frozenset[str] = frozenset()
    origin: dict[str, Any] | None = None  # This comes from the part's footer.


class Verdict(NamedTuple):
    contents: Contents
    problems: list[str]
    damaged_parts: list[str]
    sound_markers: list[Marker]


def verify_dataset(dataset: str) -> Verdict:
    """Read every part, and report the problems found. This changes nothing in the dataset."""
    settings = require_settings(dataset)
    contents = publishing.read_current(dataset, settings.generation)
    whole = [marker for marker in contents.markers if marker.is_whole(contents.parts)]
    verdict = Verdict(contents, find_problems(dataset, settings, contents), [], [])
    names = [name for marker in whole for name in marker.files]
    facts = dict(zip(names, in_threads(lambda name: examine_part(f"{dataset}/{name}"), names), strict=True))
    for marker in whole:
        faults = {name: _fault_in(dataset, name, facts[name], marker, settings) for name in marker.files}
        if not any(faults.values()) and _contradicts(marker, [facts[name] for name in marker.files]):
            path = ledger.marker_path(dataset, marker.key, marker.generation)
            contents.damaged[path] = f"{path} is damaged (it does not agree with its parts)"
            verdict.problems.append(f"{contents.damaged[path]}: {REPAIR}")
        elif not any(faults.values()):
            verdict.sound_markers.append(marker)
        verdict.damaged_parts.extend(name for name, fault in faults.items() if fault)
        verdict.problems.extend(filter(None, faults.values()))
    verdict.problems.extend(_leftovers(dataset, contents))
    return verdict


def require_settings(dataset: str) -> Settings:
    if settings := read_settings(dataset):
        return with_recorded_eos(dataset, settings)
    if ledger.list_parts(dataset):
        raise BeamTokError(f"{dataset}/{SETTINGS_FILE} is missing: {REPAIR}")
    raise BeamTokError(f"no dataset at {dataset}: expected a folder that holds {SETTINGS_FILE}")


def examine_part(path: str) -> PartFacts | BeamTokError:
    try:
        facts = PartFacts(storage.checksum_of(path), {})
        if path.endswith(".jsonl"):
            return facts._replace(counts={"rejects": sum(1 for _ in rejects_in(path))})
        counts, last_ids, sources = Counter[str](), set[int](), set[str]()
        with open_part(path) as parquet:
            for rows in rows_in(parquet):
                counts.update(count_rows(rows))
                edges = rows["token_ids"].offsets.to_numpy()
                if not np.array_equal(np.diff(edges), rows["token_count"].to_numpy()):
                    raise ValueError("a row's token_count is not the number of its ids")
                last_ids.update(
                    np.unique(rows["token_ids"].values.to_numpy()[edges[1:][np.diff(edges) > 0] - 1]).tolist()
                )
                sources.update(rows["source"].unique().to_pylist()[: max(0, 2 - len(sources))])
            origin = json.loads(parquet.metadata.metadata.get(ORIGIN_KEY, "null"))
            progress.advance("parts", 1)
            return PartFacts(
                facts.checksum, dict(counts), tokenizer_of(parquet), frozenset(last_ids), frozenset(sources), origin
            )
    except BeamTokError as error:
        return error
    except OSError as error:
        return BeamTokError(f"{path} cannot be read: {error}")


def _fault_in(
    dataset: str, name: str, facts: PartFacts | BeamTokError, marker: Marker, settings: Settings
) -> str | None:
    if isinstance(facts, BeamTokError):
        return str(facts)
    if facts.checksum != marker.checksums.get(name, facts.checksum):
        return f"{dataset}/{name} is damaged: its checksum is not the one in its marker"
    if facts.tokenizer not in ("", settings.tokenizer):
        return f"{dataset}/{name} was encoded with another tokenizer than the dataset's"
    is_as_encoded = marker.path and not marker.edited  # A user's own step may have changed the end of a row.
    if is_as_encoded and settings.eos not in (None, UNRECORDED) and facts.last_ids - {settings.eos}:
        return f"{dataset}/{name} has rows that end in another id than the dataset's EOS id, {settings.eos}"
    return None


def _contradicts(marker: Marker, parts: list[Any]) -> bool:
    if marker.tokenizer and any(facts.tokenizer not in ("", marker.tokenizer) for facts in parts):
        return True
    counts = sum((Counter(facts.counts) for facts in parts), Counter[str]())
    return any(counts[name] != marker.counts[name] for name in ledger.COUNTS if name != "with_specials")


def _leftovers(dataset: str, contents: Contents) -> list[str]:
    """Report files that readers would take for rows but the ledger does not list, and a `_SUCCESS` that is not
    deserved.
    """
    listed = {name for marker in contents.markers if not marker.removed for name in marker.files}
    keys = {marker.key for marker in contents.markers}
    problems = [
        f"{dataset}/{name} was replaced or pruned, but is still there: {REPAIR}"
        for name in sorted(contents.parts.keys() - listed)
        if publishing.part_name(name).key in keys
    ]
    for file in storage.files_in(dataset):
        name = storage.name_of(file.path)
        if name.endswith(".parquet") and not name.startswith(("_", ".")) and name not in contents.parts:
            problems.append(f"{file.path} is not one of the dataset's parts: move it out of the folder")
    if storage.describe(f"{dataset}/{ledger.SUCCESS_FILE}") and not contents.damaged:
        if (vouched_for := shards_in_manifest(dataset)) is None:
            problems.append(f"{dataset}/{ledger.MANIFEST_FILE} is missing or damaged: {REPAIR}")
        for shard in vouched_for or ():
            if any(name not in listed and name not in contents.parts for name in shard["files"]):
                problems.append(f"{dataset}/{ledger.MANIFEST_FILE} lists {shard['source']}, whose rows are gone")
    return problems


def shards_in_manifest(dataset: str) -> list[dict[str, Any]] | None:
    try:
        shards = storage.read_json(f"{dataset}/{ledger.MANIFEST_FILE}")["shards"]
        return [{"source": str(s["source"]), "files": list(filter(ledger.PartName.parse, s["files"]))} for s in shards]
    except BeamTokError, LookupError, TypeError:
        return None
