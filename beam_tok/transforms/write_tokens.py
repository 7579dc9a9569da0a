"""WriteTokens: encoded rows to a dataset."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsList
from apache_beam.transforms.window import GlobalWindows

from beam_tok import storage
from beam_tok.corpus.batch import Batch
from beam_tok.corpus.shards import key_for
from beam_tok.dataset import ledger
from beam_tok.dataset.commit import Outcome, commit_if_complete, commit_rows, commit_shard
from beam_tok.dataset.manifest import Manifest, finish_run
from beam_tok.dataset.parts import Staged, Stager
from beam_tok.dataset.staging import clear_staging, new_staging
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions, check_unk_rate
from beam_tok.transforms._beam.gather import arrow_types, as_dict, fields_of, gather, kept_columns, value_of
from beam_tok.transforms._beam.panes import WritePanes
from beam_tok.transforms._beam.rows import Records, behind, settings_in
from beam_tok.transforms._beam.runners import require_reachable
from beam_tok.transforms.encode import TOKEN_FIELDS

_UNNAMED = "rows"


class WriteTokens(beam.PTransform):
    """Write Encode's rows as a dataset of Parquet files. The result is a collection of its one manifest.

    Rows straight from ReadCorpus replace the earlier rows of their own files. Any others are one
    shard, `name`, which replaces the earlier shard of that name. `overwrite` first empties the dataset.

    A stream adds up to `files_per_pane` files each time a window fires, and gives a dict for each.
    """

    def __init__(
        self,
        dataset: storage.PathLike,
        *,
        name: str = _UNNAMED,
        overwrite: bool = False,
        max_unk_rate: float | None = None,
        max_reject_rate: float = ReadOptions.max_reject_rate,
        files_per_pane: int = 1,
    ) -> None:
        super().__init__()
        self.dataset, self.name, self.files_per_pane = storage.canonical(dataset), name, files_per_pane
        self.overwrite, self.max_unk_rate = overwrite, check_unk_rate(max_unk_rate)
        self.max_reject_rate = ReadOptions(max_reject_rate=max_reject_rate).max_reject_rate
        self.staging = new_staging(self.dataset)

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        require_reachable(rows.pipeline, self.dataset)
        ledger.check_settings(self.dataset, {})
        batches = _token_batches(rows)
        if not rows.is_bounded:
            if self.max_unk_rate is not None:
                raise BeamTokError("a stream has no last run for max_unk_rate to judge: watch each pane's counts")
            if self.overwrite:
                raise BeamTokError("a stream only adds to a dataset, so it takes no overwrite")
            return batches | WritePanes(self.dataset, self.staging, self.name, self.files_per_pane)
        name = None if isinstance(records := behind(rows), Records) and records.from_files else self.name
        self._refuse_clashes(rows.pipeline, name)
        if not batches.windowing.is_default():
            batches |= "Unwindow" >> beam.WindowInto(GlobalWindows())
        first = []
        if self.overwrite:
            first.append(AsList(rows.pipeline | "BeginClear" >> beam.Impulse() | beam.Map(_clear, self.dataset)))
        outcomes = (
            batches
            | "Stage" >> beam.ParDo(_Stage(self.dataset, self.staging), *first).with_output_types(tuple[str, Any])
            | "ByShard" >> beam.GroupByKey()
            | "Commit" >> beam.Map(_commit, self.dataset, self.name, self.max_reject_rate)
        )
        finish = beam.Map(_finish, AsList(outcomes), self.dataset, self.staging, name, self.max_unk_rate)
        return rows.pipeline | beam.Impulse() | "Finish" >> finish

    def _refuse_clashes(self, pipeline: beam.Pipeline, name: str | None) -> None:
        """`name` is None for rows straight from files."""
        others = vars(pipeline).setdefault("_beam_tok_writes", {}).setdefault(self.dataset, {})
        if (name and name in others) or (others and (self.overwrite or any(others.values()))):
            raise BeamTokError(f"two steps write to {self.dataset}: give each its own `name`, and neither `overwrite`")
        others[name] = self.overwrite
        # Adding a step to a pipeline, or taking one out, changes how its rows are filed. They would then be doubled.
        if name is None:
            is_mixed = ledger.read_marker(self.dataset, key_for(_UNNAMED)) is not None
        else:
            is_mixed = name == _UNNAMED and any(marker.path for marker in ledger.read_markers(self.dataset))
        if is_mixed and not self.overwrite:
            raise BeamTokError(
                f"{self.dataset} would hold rows straight from files beside unnamed rows of your own, perhaps the "
                "same ones: overwrite it, or give your own rows a `name`"
            )


def _token_batches(rows: beam.PCollection) -> beam.PCollection:
    if isinstance(records := behind(rows), Records):
        return records.batches
    ours, declared = arrow_types(TOKEN_FIELDS), arrow_types(fields_of(rows))

    def to_batch(elements: list[Any], _timestamps: list[Any]) -> Batch:
        stamps = {value_of(element, "tokenizer") for element in elements}
        if len(stamps) > 1:
            raise BeamTokError("rows from different tokenizers cannot share a dataset")
        names = (name for element in elements for name in as_dict(element))
        kept = {name: declared.get(name) for name in names if name not in (*ours, "tokenizer")}
        columns = kept_columns(elements, ours | {"token_ids": pa.list_(pa.int32())} | kept)
        columns["token_count"] = columns["token_ids"].value_lengths()  # the user's step may have changed the ids
        return Batch(pa.record_batch(columns), settings=settings_in(stamps.pop()))

    return gather(rows, to_batch, lambda element: 4 * len(value_of(element, "token_ids")))


class _Stage(beam.DoFn):
    def __init__(self, dataset: str, staging: str) -> None:
        self._dataset, self._staging = dataset, staging

    def start_bundle(self) -> None:
        self._stager = Stager(self._dataset, self._staging)

    def process(self, batch: Batch, *_cleared: Any) -> Iterator[Any]:
        return map(self._by_shard, self._stager.write(batch))

    def finish_bundle(self) -> Iterator[Any]:
        return map(self._by_shard, self._stager.close())

    def _by_shard(self, part: Staged) -> Any:
        result = commit_if_complete(self._dataset, self._staging, part) or part
        return GlobalWindows.windowed_value((part.origin.shard.key if part.origin else "", result))


def _clear(_impulse: bytes, dataset: str) -> None:
    ledger.clear(dataset)


def _commit(shard: tuple[str, Iterable[Any]], dataset: str, name: str, max_reject_rate: float) -> Outcome:
    key, parts = shard[0], list(shard[1])
    if committed := [part for part in parts if isinstance(part, Outcome)]:
        return committed[0]
    return commit_shard(dataset, parts) if key else commit_rows(dataset, name, parts, max_reject_rate)


def _finish(
    _impulse: bytes, outcomes: list[Outcome], dataset: str, staging: str, name: str | None, max_unk_rate: float | None
) -> Manifest:
    clear_staging(staging)
    if name and not outcomes and ledger.read_marker(dataset, key_for(name)):
        outcomes = [Outcome(key_for(name), f"there are no rows to write as {name!r}, so its earlier rows stay")]
    return finish_run(dataset, ledger.read_contents(dataset), outcomes, max_unk_rate)
