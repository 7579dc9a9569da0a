"""Writes a stream's batches to a dataset, each time a window fires."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import xxhash
from apache_beam.transforms.trigger import AccumulationMode
from apache_beam.transforms.window import GlobalWindow

from beam_tok.corpus.batch import Batch
from beam_tok.dataset.commit import commit_pane
from beam_tok.dataset.parts import Staged, Stager
from beam_tok.errors import BeamTokError

_LATENESS = 10 * 365 * 86400  # seconds; Beam's default of none would drop every late record


class WritePanes(beam.PTransform):
    def __init__(self, dataset: str, staging: str, name: str, files: int) -> None:
        super().__init__()
        if files < 1:
            raise BeamTokError(f"files_per_pane must be at least 1, not {files}")
        self._dataset, self._staging, self._name, self._files = dataset, staging, name, files

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        theirs = batches.windowing
        if theirs.is_default():
            raise BeamTokError("WriteTokens writes a stream window by window: apply beam.WindowInto before Encode")
        keyed = batches | "Spread" >> beam.Map(_spread, self._files).with_output_types(tuple[int, Batch])
        # Their windows and trigger stay, but no row may be written twice or dropped.
        # WindowInto would assign the windows again, and so multiply sliding ones.
        keyed._windowing = beam.Windowing(
            theirs.windowfn,
            theirs.triggerfn,
            AccumulationMode.DISCARDING,
            allowed_lateness=max(_LATENESS, theirs.allowed_lateness),
        )
        return keyed | beam.GroupByKey() | "Write" >> beam.FlatMap(_write, self._dataset, self._staging, self._name)


def _spread(batch: Batch, files: int) -> tuple[int, Batch]:
    return zlib.crc32(str(batch.records["id"][:1].to_pylist()).encode()) % files, batch


def _write(
    group: tuple[int, Iterable[Batch]],
    dataset: str,
    staging: str,
    name: str,
    window: Any = beam.DoFn.WindowParam,
    pane: Any = beam.DoFn.PaneInfoParam,
) -> Iterator[dict[str, Any]]:
    # A pane's number starts again when a job does, so its records name it too, in whatever order they come.
    stager, contents = Stager(dataset, staging), 0
    parts: list[Staged] = []
    for batch in group[1]:
        parts += stager.write(batch)
        rows = zip(batch.records["id"].to_pylist(), batch.records["token_ids"], strict=True)
        contents += sum(xxhash.xxh3_64_intdigest(own.encode() + ids.values.to_numpy().tobytes()) for own, ids in rows)
        contents += sum(xxhash.xxh3_64_intdigest(reject.raw) for reject in batch.rejects)
    parts += stager.close()
    if not parts:
        return
    prefix = ""
    if not isinstance(window, GlobalWindow):
        name = f"{name}/{window.start.to_rfc3339()}/{window.end.to_rfc3339()}"
        prefix = f"{window.start.to_utc_datetime():%Y%m%dT%H%M%SZ}-"
    marker = commit_pane(dataset, name, prefix, f"{group[0]} {pane.index} {contents}", parts)
    yield {"source": marker.source, **marker.counts, "files": list(marker.files)}
