"""`verify --repair`: makes the ledger agree with the parts again. It needs no corpus, and it deletes no rows.

A damaged file is moved to `_damaged/`, where no reader looks. Its shard is then incomplete, so `encode` does it again.
"""

import contextlib
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from beam_tok import storage
from beam_tok.corpus.digests import combine_digests
from beam_tok.corpus.receipts import Receipt, sum_receipts
from beam_tok.dataset import ledger, publishing
from beam_tok.dataset.commit import UNKNOWN_KEPT
from beam_tok.dataset.finishing import find_problems, write_verdict
from beam_tok.dataset.ledger import Contents, Marker
from beam_tok.dataset.manifest import make_manifest
from beam_tok.dataset.plan import Plan
from beam_tok.dataset.publishing import part_name
from beam_tok.dataset.rewriting import rewrite_shard
from beam_tok.dataset.settings import SETTINGS_FILE, DamagedSettings, Settings, read_settings, write_settings
from beam_tok.dataset.staging import clear_staging, new_staging
from beam_tok.dataset.verify import PartFacts, examine_part, require_settings, shards_in_manifest, verify_dataset
from beam_tok.errors import BeamTokError
from beam_tok.jit.threads import in_threads

DAMAGED = "_damaged"


class Repairs(NamedTuple):
    markers_rebuilt: int
    shards_rewritten: int  # These had the Parquet encoding of format version 1.
    parts_set_aside: list[str]


def repair_dataset(dataset: str) -> Repairs:
    had_success = storage.describe(f"{dataset}/{ledger.SUCCESS_FILE}") is not None
    settings = _restored_settings(dataset)
    write_settings(dataset, settings)
    rebuilt = _rebuild_markers(dataset, settings, publishing.recover(dataset, settings.generation))
    verdict = verify_dataset(dataset)
    if verdict.contents.damaged:  # These markers could be read, but do not agree with their parts.
        rebuilt += _rebuild_markers(dataset, settings, verdict.contents)
        verdict = verify_dataset(dataset)
    parts = verdict.contents.parts
    cut_short = [
        name for m in verdict.contents.markers for name, size in m.files.items() if parts.get(name, size) != size
    ]
    for name in (set_aside := verdict.damaged_parts + cut_short):
        _set_aside(dataset, name)

    staging, old = new_staging(dataset), [marker for marker in verdict.sound_markers if marker.is_from_version_1]
    try:
        in_threads(lambda marker: rewrite_shard(dataset, staging, settings, marker, source=marker.source), old)
    finally:
        contents = publishing.recover(dataset, settings.generation)
        clear_staging(staging)

    whole = [marker for marker in contents.markers if marker.is_whole(contents.parts)]
    problems, plan = find_problems(dataset, settings, contents), Plan().to_json(prune=False)
    manifest = make_manifest(
        dataset, settings.tokenizer, whole, written=set(), problems=problems, plan=plan, max_unk_rate=None
    )
    write_verdict(dataset, staging, manifest, success=had_success and not problems)
    return Repairs(rebuilt, len(old), set_aside)


def _restored_settings(dataset: str) -> Settings:
    """The dataset's settings. If they are lost, or every part contradicts them, they come from a part's footer."""
    names, stored = sorted(ledger.list_parts(dataset), key=lambda name: -part_name(name).generation), None
    with contextlib.suppress(DamagedSettings):
        if read_settings(dataset) or not names:
            stored = require_settings(dataset)
    restored, generation = None, stored.generation if stored else part_name(names[0]).generation
    for name in (name for name in names if part_name(name).generation == generation):
        if isinstance(facts := examine_part(f"{dataset}/{name}"), PartFacts):
            if stored and facts.tokenizer == stored.tokenizer:
                return stored
            if facts.origin and not restored:
                restored = Settings.from_json(facts.origin["settings"])._replace(generation=generation)
            if restored and not stored:
                break
    if settings := restored or stored:
        return settings
    raise BeamTokError(
        f"{dataset}/{SETTINGS_FILE} is missing or damaged, and no part records the settings: "
        "restore that file, or encode again with `overwrite`"
    )


def _rebuild_markers(dataset: str, settings: Settings, contents: Contents) -> int:
    """Write a marker for each shard whose own is missing or damaged. Return how many there were."""
    damaged = {own[0] for own in map(ledger.identify_marker, contents.damaged) if own and own[1] == settings.generation}
    sound = {marker.key for marker in contents.markers} - damaged
    versions: dict[str, dict[str, list[str]]] = {key: defaultdict(list) for key in damaged}
    for name in sorted(contents.parts):
        if (part := part_name(name)).key not in sound and part.generation == settings.generation:
            versions.setdefault(part.key, defaultdict(list))[part.version].append(name)
    # The manifest remembers which parts a shard should have. It is up to date for all shards only beside `_SUCCESS`.
    remembered = {part_name(s["files"][0]).key: s for s in shards_in_manifest(dataset) or () if s["files"]}
    if storage.describe(f"{dataset}/{ledger.SUCCESS_FILE}"):
        versions = {key: {} for key in remembered.keys() - sound} | versions

    for key, found in versions.items():
        path = ledger.marker_path(dataset, key, settings.generation)
        if storage.describe(path):
            _set_aside(dataset, path[len(dataset) + 1 :])
        # A killed run may have left two versions. The one that was published last is the shard's.
        by_age = sorted(found.values(), key=lambda names: storage.describe(f"{dataset}/{names[0]}").changed)  # type: ignore[union-attr]
        for name in (name for names in by_age[:-1] for name in names):
            _set_aside(dataset, name)
        if by_age or key in remembered:
            names = by_age[-1] if by_age else []
            ledger.write_marker(dataset, _marker_from_parts(dataset, settings, key, names, remembered.get(key)))
    return len(versions)


def _marker_from_parts(
    dataset: str, settings: Settings, key: str, names: list[str], remembered: dict[str, Any] | None
) -> Marker:
    """Rebuild a marker from a shard's parts.

    A missing or unreadable part gets size 0, so the shard counts as incomplete.
    """
    examined = {name: examine_part(f"{dataset}/{name}") for name in names}
    sound = {name: facts for name, facts in examined.items() if isinstance(facts, PartFacts)}
    expected = {str(part._replace(number=n)) for part in map(part_name, names) for n in range(part.of)} | set(names)
    if remembered and (not names or names[0] in remembered["files"]):
        expected.update(remembered["files"])
    sizes = {name: file.size for name in sound if (file := storage.describe(f"{dataset}/{name}"))}
    counts, unknown = Counter(dict.fromkeys(ledger.COUNTS, 0)), Counter[str]()
    origins = [facts.origin for facts in sound.values() if facts.origin]
    for facts in sound.values():
        counts.update(facts.counts)
        unknown.update((facts.origin or {}).get("unknown", {}))
    receipts = (origin["receipt"] for origin in origins if "receipt" in origin)
    receipt = sum_receipts(Receipt(**own | {"digests": tuple(own["digests"])}) for own in receipts)
    counts["with_specials"] = receipt.with_specials

    checksums = {name: facts.checksum for name, facts in sound.items()}
    if origins and sound.keys() == expected and part_name(names[0]).version != ledger.version_of(checksums.values()):
        checksums, sizes = {}, {}  # Some part has changed since it was named, and there is no telling which.

    sources = {source for facts in sound.values() for source in facts.sources}
    source = remembered["source"] if remembered else sources.pop() if len(sources) == 1 else key
    marker = Marker(
        key,
        source,
        {name: sizes.get(name, 0) for name in sorted(expected)},
        dict(counts),
        dict(unknown.most_common(UNKNOWN_KEPT)),
        # A marker with no checksums means format version 1, so the shard is then rewritten in the current Parquet
        # encoding.
        checksums=checksums if origins else {},
        generation=settings.generation,
    )
    is_named = key == ledger.key_for(source) and not (source.startswith("/") or storage.is_remote(source))
    if file := next((origin["file"] for origin in origins if "file" in origin), None):
        marker = marker._replace(source=file["path"], **file)
        if len(receipt.digests) == marker.slices > 0:
            described: dict[str, Any] = {"length": receipt.length, "head": receipt.head, "opening": receipt.opening}
            return marker._replace(**described, digest=combine_digests(receipt.digests))
        return marker
    # With no digest, the file is encoded again when it is next among the inputs.
    is_file = not is_named and key != ledger.key_for("rows") and "-" not in key and source != key
    return marker._replace(path=source) if is_file else marker


def _set_aside(dataset: str, name: str) -> None:
    ledger.withdraw_success(dataset)
    storage.move(f"{dataset}/{name}", f"{dataset}/{DAMAGED}/{storage.name_of(name)}.bad")
