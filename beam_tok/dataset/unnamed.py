"""The shard for rows that name no file, and the rule that keeps such rows apart from the shards of files.

A row that has passed through a shuffle no longer names its file. It may be a record that the file's shard holds too.
"""

from beam_tok import storage
from beam_tok.dataset import ledger
from beam_tok.dataset.run import Run
from beam_tok.dataset.settings import read_settings
from beam_tok.errors import BeamTokError

UNNAMED = "rows"  # This is the shard's name, unless the user gives another.


def holds_unnamed_rows(run: Run) -> bool:
    if run.overwrite or not (settings := read_settings(run.dataset)):
        return False
    return bool(storage.describe(ledger.marker_path(run.dataset, ledger.key_for(UNNAMED), settings.generation)))


def holds_rows_by_file(run: Run) -> bool:
    markers = [] if run.overwrite else ledger.read_contents(run.dataset).markers
    return any(marker.path and marker.counts["records"] for marker in markers)


def mixing_error(run: Run) -> BeamTokError:
    return BeamTokError(
        f"{run.dataset} would hold some rows by file and some that name no file, and those may be the same records "
        "twice: pass `overwrite`, or give WriteTokens a `name` for the rows that name no file"
    )
