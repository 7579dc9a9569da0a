"""Changes a dataset's parts without a lock. Any step may safely be cut short or done twice.

A change takes effect when its marker is written. The marker says where the new parts are staged and which shards they
replace, so any later run can finish the change. A part is removed only if a readable file shows that it is obsolete: a
newer marker for its shard, or settings of a newer generation.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable

from beam_tok import storage
from beam_tok.dataset import ledger
from beam_tok.dataset.ledger import Contents, Marker, PartName
from beam_tok.dataset.settings import REPAIR, read_settings
from beam_tok.errors import BeamTokError

_SMALL_PART = 1 << 20  # On an object store, the staged copy of a smaller part waits for the end of its run.


def publish(dataset: str, marker: Marker, *, is_new: bool = False) -> None:
    """Put a shard's staged parts in the place of its earlier ones.

    `is_new` says that there probably are none, and that the run will clear its staging folder. That saves requests.
    """
    old = None
    if not (is_new and ledger.create_marker(dataset, marker)):
        if not _has_its_parts(dataset, marker):
            raise BeamTokError(f"the new parts for {marker.source} were removed before they were published; run again")
        old = _read_if_sound(dataset, marker.key, marker.generation)
        if old and _is_repeat(marker, old) and _has_its_parts(dataset, marker._replace(staged={})):
            # Another try at this step has done it all. Its run may have ended, so `_SUCCESS` must stay.
            return storage.remove(f"{dataset}/{path}" for path in marker.staged.values())
        ledger.write_marker(dataset, marker)
    # An overwrite that starts after this check will find the marker, and so remove the staged parts.
    try:
        require_generation(dataset, marker.generation)
    except BeamTokError:
        storage.remove([ledger.marker_path(dataset, marker.key, marker.generation)])
        raise
    return _apply_marker(dataset, marker, old.files if old else (), tidy=not is_new)


def remove_shard(dataset: str, marker: Marker) -> None:
    if marker.files:
        ledger.write_marker(dataset, marker._replace(removed=True, staged={}, replaces=()))
    _apply_marker(dataset, marker._replace(removed=True, replaces=()), ())


def require_generation(dataset: str, generation: int) -> None:
    if (settings := read_settings(dataset)) and settings.generation > generation:
        raise BeamTokError(
            f"another run has overwritten {dataset} since this one began, so this run's rows are dropped"
        )


def remove_generations_before(dataset: str, generation: int) -> None:
    """Remove the parts and markers of older generations. Call this only after the settings name `generation`."""
    markers = [(file.path, own) for file in ledger.list_markers(dataset) if (own := ledger.identify_marker(file.path))]
    old = [(path, _read_if_sound(dataset, *own)) for path, own in markers if own[1] < generation]
    storage.remove(f"{dataset}/{path}" for _, marker in old if marker for path in marker.staged.values())
    if parts := [name for name in ledger.list_parts(dataset) if part_name(name).generation < generation]:
        ledger.withdraw_success(dataset)
    storage.remove(f"{dataset}/{name}" for name in parts)
    storage.remove(path for path, _ in old)


def read_current(dataset: str, generation: int) -> Contents:
    """The dataset's contents, without the markers of other generations. This changes nothing."""
    return _of_generation(ledger.read_contents(dataset), generation)


def recover(dataset: str, generation: int) -> Contents:
    """Finish what killed runs have left half done, and return the contents as `read_current` does."""
    everything = ledger.read_contents(dataset)
    require_generation(dataset, generation)  # If an overwrite has begun, the listing may include its parts.
    names = {name: part_name(name) for name in everything.parts}
    generations = [name.generation for name in names.values()] + [marker.generation for marker in everything.markers]
    has_changed = min(generations, default=generation) < generation
    if has_changed:
        remove_generations_before(dataset, generation)
    parts_by_key = defaultdict(list)
    for name, parsed in names.items():
        if parsed.generation == generation:
            parts_by_key[parsed.key].append(name)
    contents = _of_generation(everything, generation)
    for marker in contents.markers:
        has_old_parts = any(name not in marker.files for name in parts_by_key[marker.key])
        if marker.removed or marker.replaces or has_old_parts or not marker.is_whole(contents.parts):
            is_latest = _read_if_sound(dataset, marker.key, generation) == marker
            if is_latest and (marker.removed or _has_its_parts(dataset, marker)):
                _apply_marker(dataset, marker, parts_by_key[marker.key])
            has_changed = True
    return read_current(dataset, generation) if has_changed else contents


def ledger_problems(dataset: str, contents: Contents) -> list[str]:
    """A line for each marker that is damaged, and for each shard whose parts have no marker."""
    explained = {(marker.key, marker.generation) for marker in contents.markers}
    explained.update(filter(None, map(ledger.identify_marker, contents.damaged)))
    problems = sorted(contents.damaged.values())
    for name in sorted(contents.parts):
        shard = (part_name(name).key, part_name(name).generation)
        # Another run may have removed the whole shard since it was listed.
        if shard not in explained and storage.describe(f"{dataset}/{name}"):
            explained.add(shard)
            if not storage.describe(ledger.marker_path(dataset, *shard)):
                problems.append(f"{dataset}/{name} has no marker in {ledger.MARKERS}")
    return [f"{problem}: {REPAIR}" for problem in problems]


def part_name(name: str) -> PartName:
    parsed = PartName.parse(name)
    assert parsed is not None
    return parsed


def _of_generation(contents: Contents, generation: int) -> Contents:
    """Keep only the markers of this generation.

    An overwrite that wrote no rows may have left markers and rejects for a later generation that never began. Those
    rejects are left out too.
    """
    markers = [marker for marker in contents.markers if marker.generation == generation]
    unused = {
        name for m in contents.markers if m.generation > generation and not m.counts["records"] for name in m.files
    }
    return contents._replace(
        parts={name: size for name, size in contents.parts.items() if name not in unused}, markers=markers
    )


def _apply_marker(dataset: str, marker: Marker, earlier_files: Iterable[str], *, tidy: bool = True) -> None:
    """Make the dataset's files match the marker.

    Old parts are removed first, so that a reader never sees a row twice.
    """
    ledger.withdraw_success(dataset)
    obsolete = {*earlier_files, *marker.files} if marker.removed else set(earlier_files) - marker.files.keys()
    if obsolete or marker.replaces:
        # The marker must be on disk before the parts that it replaces are removed.
        storage.flush_folder(f"{dataset}/{ledger.MARKERS}")
    storage.remove(f"{dataset}/{name}" for name in sorted(obsolete))
    if marker.removed:
        storage.flush_folder(dataset)
        return storage.remove([ledger.marker_path(dataset, marker.key, marker.generation)])
    for key in marker.replaces:
        if replaced := _read_if_sound(dataset, key, marker.generation):
            remove_shard(dataset, replaced)
    for name, staged in marker.staged.items():
        try:
            storage.move(f"{dataset}/{staged}", f"{dataset}/{name}", tidy=tidy or marker.files[name] > _SMALL_PART)
        except OSError:
            if storage.describe(f"{dataset}/{staged}"):  # If it is gone, another try or run has dealt with it.
                raise
    latest = _read_if_sound(dataset, marker.key, marker.generation)
    if latest == marker and marker.replaces:
        ledger.write_marker(dataset, marker._replace(replaces=()))
    elif latest:  # If another run has published the same shard meanwhile, its marker stands.
        storage.remove(f"{dataset}/{name}" for name in marker.files if name not in latest.files or latest.removed)
    return None


def _is_repeat(marker: Marker, old: Marker) -> bool:
    """Whether the same run has written this marker before. A later run must replace the parts, which may be damaged."""
    folders = {path.rpartition("/")[0] for own in (marker, old) for path in own.staged.values()}
    return len(folders) <= 1 and old._replace(staged={}) == marker._replace(staged={}) and not marker.replaces


def _has_its_parts(dataset: str, marker: Marker) -> bool:
    """Whether each of the marker's parts is either staged or published.

    The staged path is checked first. A part only moves from staged to published, so one that is moving is not missed.
    """
    for name, size in marker.files.items():
        places = (marker.staged.get(name), name)
        if not any(
            place and (file := storage.describe(f"{dataset}/{place}")) and file.size == size for place in places
        ):
            return False
    return True


def _read_if_sound(dataset: str, key: str, generation: int) -> Marker | None:
    with contextlib.suppress(BeamTokError):
        return ledger.read_marker(dataset, key, generation)
    return None
