"""One run that writes to a dataset: the checks before it, and the settings that its first rows give the dataset."""

import contextlib
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from beam_tok import storage
from beam_tok.corpus.shards import Listing, refuse_unused_options
from beam_tok.dataset import ledger, publishing
from beam_tok.dataset.ledger import Contents
from beam_tok.dataset.parts import open_part, rows_in
from beam_tok.dataset.plan import Plan, make_plan
from beam_tok.dataset.settings import (
    FORMAT_VERSION,
    READING,
    REPAIR,
    SETTINGS_FILE,
    UNRECORDED,
    DamagedSettings,
    Settings,
    read_settings,
    write_settings,
)
from beam_tok.dataset.staging import clear_staging
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions


@dataclass(frozen=True, kw_only=True)
class Run:
    dataset: str
    staging: str
    overwrite: bool = False
    prune: bool = False
    max_unk_rate: float | None = None
    # `begin` fills in the rest.
    generation: int = 0
    plan: Plan = field(default_factory=Plan)
    # If the run has nothing to change, this is what it found, which saves listing the dataset again.
    contents: Contents | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"contents": None}  # That is too large to send to every worker.

    def check(self, wanted: dict[str, Any]) -> Settings | None:
        """Refuse a folder that rows with these settings cannot join. Return the settings that they must match."""
        if self.overwrite:
            with contextlib.suppress(DamagedSettings):
                if not read_settings(self.dataset):
                    _refuse_other_files(self.dataset, allow_parts=True)
            return None
        if not (settings := read_settings(self.dataset)):
            _refuse_other_files(self.dataset, allow_parts=False)
            settings = read_settings(self.dataset)  # Another run may have begun meanwhile.
        if settings:
            settings = with_recorded_eos(self.dataset, settings)
            settings.require_same(self.dataset, wanted)
        return settings

    def begin(
        self,
        wanted: dict[str, Any],
        listing: Listing,
        reading: ReadOptions,
        *,
        encode_all: bool = False,
        dry_run: bool = False,
    ) -> Run:
        """Check the dataset, finish what killed runs left, and plan. No row is added or removed yet."""
        settings = self.check(wanted)
        # An option that matches the dataset's settings need not apply to this run's files. For example, today's files
        # may all be plain text, while the dataset's other files need a `text_field`.
        excused = [name for name in READING if settings and getattr(settings, name) == getattr(reading, name)]
        refuse_unused_options(listing.shards, reading, excused=excused)
        if self.overwrite:
            generation, contents = _next_generation(self.dataset), Contents({}, [], {})
        else:
            generation = settings.generation if settings else 0
            if settings and settings.format_version < FORMAT_VERSION and not dry_run:
                write_settings(self.dataset, settings)  # From now on, an older release refuses the dataset.
            contents = (publishing.read_current if dry_run else publishing.recover)(self.dataset, generation)
        problems = publishing.ledger_problems(self.dataset, contents)
        plan = Plan() if problems else make_plan(contents, listing, reading, encode_all=encode_all)
        is_idle = plan.changes_nothing and not (
            problems or encode_all or self.overwrite or (self.prune and plan.absent)
        )
        # A runner may repeat this step after its job has ended, and then nothing would write `_SUCCESS` again.
        if not (dry_run or is_idle or ledger.has_succeeded(self.dataset, self.staging)):
            ledger.withdraw_success(self.dataset)
        if problems:
            raise BeamTokError(problems[0])
        return replace(self, generation=generation, plan=plan, contents=contents if is_idle else None)

    def claim(self, settings: Settings) -> None:
        """Give the dataset these settings, or check that it has them. Call this before publishing rows.

        An overwrite takes effect here, so an overwrite that fails before it has any rows removes nothing.
        """
        _claim(self.dataset, self.staging, settings._replace(generation=self.generation))

    def abandon(self) -> None:
        """Tidy up after a failure. Staged parts that a marker lists are published first."""
        with contextlib.suppress(BeamTokError, OSError):
            if settings := read_settings(self.dataset):
                publishing.recover(self.dataset, settings.generation)
            clear_staging(self.staging)


def with_recorded_eos(dataset: str, settings: Settings) -> Settings:
    """Format version 1 did not record its EOS id, so that id is read from the end of a stored row."""
    if settings.eos == UNRECORDED:
        # A user's own step may have cut the end off a row, so only rows straight from a file are trusted.
        markers = (marker for marker in ledger.read_contents(dataset).markers if marker.path)
        for name in (name for marker in markers for name in marker.files if name.endswith(".parquet")):
            with contextlib.suppress(BeamTokError), open_part(f"{dataset}/{name}") as parquet:
                return settings._replace(eos=next(rows_in(parquet, ["token_ids"]))["token_ids"][0].as_py()[-1])
    return settings


@lru_cache(16)
def _claim(dataset: str, _staging: str, wanted: Settings) -> None:
    """Do the work of `Run.claim`. `_staging` is only part of the cache key, so that each run makes its own claim."""
    stored = None
    try:
        stored = read_settings(dataset)
    except DamagedSettings:
        if not wanted.generation:
            raise
    if stored is None or stored.generation < wanted.generation:
        ledger.withdraw_success(dataset)
        write_settings(dataset, wanted, replace=wanted.generation > 0)
        stored = read_settings(dataset) or wanted  # Another run may have been first.
    publishing.require_generation(dataset, wanted.generation)
    stored.require_same(dataset, wanted.shared)
    if (completed := stored.completed_by(wanted)) != stored or stored.format_version < FORMAT_VERSION:
        write_settings(dataset, completed)
    if wanted.generation:
        publishing.remove_generations_before(dataset, wanted.generation)


def _next_generation(dataset: str) -> int:
    found = [publishing.part_name(name).generation for name in ledger.list_parts(dataset)]
    found += [own[1] for file in ledger.list_markers(dataset) if (own := ledger.identify_marker(file.path))]
    with contextlib.suppress(DamagedSettings):
        found += [settings.generation] if (settings := read_settings(dataset)) else []
    return max(found, default=0) + 1  # A plain run that finds no dataset uses generation 0, so an overwrite never does.


def _refuse_other_files(dataset: str, *, allow_parts: bool) -> None:
    """Check that a folder with no settings is safe to write a dataset into."""
    if storage.describe(dataset):
        raise BeamTokError(f"{dataset} is a file: a dataset needs a folder")
    for file in storage.walk(dataset, lambda folder: not storage.name_of(folder).startswith(("_", "."))):
        name = file.path[len(dataset) + 1 :]
        if ledger.PartName.parse(name):
            if not allow_parts and not storage.describe(f"{dataset}/{SETTINGS_FILE}"):  # Another run may have begun.
                raise BeamTokError(f"{dataset} holds parts but no {SETTINGS_FILE}: {REPAIR}, or pass `overwrite`")
        elif not storage.name_of(name).startswith(("_", ".")) or (
            name == ledger.MANIFEST_FILE and b'"last_run"' not in (storage.read(file.path) or b"")
        ):
            raise BeamTokError(f"{dataset} is not a dataset, and holds {file.path}: choose an empty folder")
