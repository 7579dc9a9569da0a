"""WriteTokens: encoded rows to a dataset."""

from itertools import chain
from typing import Any

import apache_beam as beam
import pyarrow as pa

from beam_tok import storage
from beam_tok.corpus.batch import Batch
from beam_tok.corpus.shards import Listing
from beam_tok.dataset.run import Run
from beam_tok.dataset.staging import new_staging
from beam_tok.dataset.unnamed import UNNAMED, holds_rows_by_file, holds_unnamed_rows, mixing_error
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions, check_rate
from beam_tok.transforms._beam.elements import (
    arrow_types,
    as_dict,
    fields_of,
    kept_columns,
    row_name,
    value_of,
    values_of,
)
from beam_tok.transforms._beam.encoding import TOKEN_FIELDS
from beam_tok.transforms._beam.gather import gather
from beam_tok.transforms._beam.lineage import Records, lineage_of, look_upstream
from beam_tok.transforms._beam.panes import write_panes
from beam_tok.transforms._beam.records import with_lineage
from beam_tok.transforms._beam.rows import parse_stamp
from beam_tok.transforms._beam.shipping import require_reachable
from beam_tok.transforms._beam.writing import (
    Filing,
    refuse_second_writer,
    write_records,
)


class WriteTokens(beam.PTransform):
    """Write the rows that Encode gives as a dataset of Parquet files. The result is a collection of its one manifest.

    Rows that come from ReadCorpus replace the earlier rows of their own files. All other rows form one shard, which
    replaces the earlier such shard. With a `name`, the rows form the shard of that name instead, unless they come
    straight from ReadCorpus and Encode.

    A stream instead adds up to `files_per_pane` files each time a window fires, and gives a dict of counts for each.
    """

    def __init__(
        self,
        dataset: storage.PathLike,
        *,
        name: str | None = None,
        overwrite: bool = False,
        max_unk_rate: float | None = None,
        max_reject_rate: float | None = None,
        files_per_pane: int = 1,
    ) -> None:
        super().__init__()
        folder, max_unk_rate = storage.canonical(dataset), check_rate("max_unk_rate", max_unk_rate)
        self.run = Run(dataset=folder, staging=new_staging(folder), overwrite=overwrite, max_unk_rate=max_unk_rate)
        self.name, self.files_per_pane = None if name == UNNAMED else name, files_per_pane
        self.max_reject_rate = check_rate("max_reject_rate", max_reject_rate)
        if files_per_pane < 1:
            raise BeamTokError(f"`files_per_pane` must be at least 1, not {files_per_pane}")

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        require_reachable(rows.pipeline, self.run.dataset)
        self.run.check({})
        records = lineage_of(rows) if isinstance(lineage_of(rows), Records) else _gather_tokens(rows)
        if not rows.is_bounded:
            given = {"max_unk_rate": self.run.max_unk_rate, "max_reject_rate": self.max_reject_rate}
            for option, value in (given | {"overwrite": self.run.overwrite or None}).items():
                if value is not None:
                    raise BeamTokError(f"`{option}` does not apply to a stream, which only adds rows and never ends")
            return write_panes(records, self.run, self.name or UNNAMED, self.files_per_pane)
        if self.files_per_pane != 1:
            raise BeamTokError("`files_per_pane` applies only to a stream")

        for guard in records.guards:
            guard.is_on = False
        if records.files and not records.edited:
            filing = Filing(True, None, self.max_reject_rate)
        else:
            filing = Filing(records.files is not None and not self.name, self.name or UNNAMED, self.max_reject_rate)
        refuse_second_writer(rows.pipeline, self.run, filing)
        if records.files:
            listing, reading = records.files.listing, records.files.reading
        else:
            listing, reading = rows.pipeline | beam.Impulse() | "NoFiles" >> beam.Map(_no_files), ReadOptions()
        begun = listing | "Plan" >> beam.Map(_begin, self.run, reading, filing)
        return write_records(records, begun, filing)


def _no_files(_impulse: bytes) -> Listing:
    return Listing([], [])


def _begin(listing: Listing, run: Run, reading: ReadOptions, filing: Filing) -> Run:
    if filing.name is None and holds_unnamed_rows(run):
        raise mixing_error(run)
    if filing.name == UNNAMED and not filing.by_file and holds_rows_by_file(run):
        raise mixing_error(run)
    return run.begin({}, listing if filing.by_file else _no_files(b""), reading, encode_all=True)


def _gather_tokens(rows: beam.PCollection) -> Records:
    ours, declared = arrow_types(TOKEN_FIELDS), arrow_types(fields_of(rows))
    upstream = (own for own in look_upstream(rows).found if isinstance(own, Records))
    column_names = {row_name(name): name for own in upstream for name in own.kept}

    def to_batch(elements: list[Any], _timestamps: list[int]) -> Batch:
        stamps = set(values_of(elements, "tokenizer"))
        if len(stamps) > 1:
            raise BeamTokError("rows that were encoded in different ways cannot share a dataset")
        names = dict.fromkeys(chain.from_iterable(map(as_dict, elements)))
        kept = {column_names.get(name, name): declared.get(name) for name in names if name not in (*ours, "tokenizer")}
        columns = kept_columns(elements, ours | {"token_ids": pa.list_(pa.int32())} | kept)
        columns["token_count"] = columns["token_ids"].value_lengths()  # The user's step may have changed the ids.
        return Batch(pa.record_batch(columns), token_settings=parse_stamp(stamps.pop()))

    infers_types = not declared or None in declared.values()
    batches = gather(
        rows, to_batch, lambda element: 4 * len(value_of(element, "token_ids")), "Gather", infers_types=infers_types
    )
    return with_lineage(rows, batches, {}, "Gather")
