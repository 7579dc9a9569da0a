"""Checks that a dataset is fit to export, and lists its parts in order."""

from typing import NamedTuple

from beam_tok import storage
from beam_tok.dataset import ledger, publishing
from beam_tok.dataset.finishing import find_problems
from beam_tok.dataset.settings import Settings
from beam_tok.dataset.verify import require_settings
from beam_tok.errors import BeamTokError
from beam_tok.options import ExportOptions

TASK_SIZE = 8 << 20  # Small parts are read together, until they have this many bytes.


class Source(NamedTuple):
    settings: Settings
    tasks: list[list[str]]  # One worker reads each of these lists of parts.
    records: int
    tokens: int


def read_source(dataset: str, options: ExportOptions) -> Source:
    settings = require_settings(dataset)
    if options.to == "packed" and settings.bos is None and settings.eos is None:
        raise BeamTokError(f"the documents in {dataset} would be packed with nothing between them: encode with `eos`")
    contents = publishing.read_current(dataset, settings.generation)
    if problems := find_problems(dataset, settings, contents):
        raise BeamTokError(problems[0])
    markers = sorted(contents.markers, key=lambda marker: (marker.source, marker.key))
    # A stream never writes _SUCCESS, and its shards name no file.
    if any(marker.path for marker in markers) and not storage.describe(f"{dataset}/{ledger.SUCCESS_FILE}"):
        raise BeamTokError(f"{dataset} has no {ledger.SUCCESS_FILE}, so it may lack rows: run encode until it succeeds")
    tasks: list[list[str]] = []
    size = TASK_SIZE
    for name, own_size in (file for marker in markers for file in marker.files.items()):
        if name.endswith(".parquet"):
            if size >= TASK_SIZE:
                tasks.append([])
                size = 0
            tasks[-1].append(f"{dataset}/{name}")
            size += own_size
    records, tokens = (sum(marker.counts[name] for marker in markers) for name in ("records", "tokens"))
    if not tokens:
        raise BeamTokError(f"{dataset} has no tokens to export")
    return Source(settings, tasks, records, tokens)
