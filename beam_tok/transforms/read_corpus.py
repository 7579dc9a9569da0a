"""ReadCorpus: files to records."""

from typing import Any, Unpack

import apache_beam as beam

from beam_tok.corpus.finding import Inputs, input_names
from beam_tok.corpus.shards import Listing, find_shards, refuse_unused_options
from beam_tok.keywords import ReadKeywords
from beam_tok.options import ReadOptions
from beam_tok.transforms._beam.guard import add_guards
from beam_tok.transforms._beam.lineage import Records
from beam_tok.transforms._beam.reading import read_listing
from beam_tok.transforms._beam.rows import show_records
from beam_tok.transforms._beam.shipping import require_reachable

_FIELDS = {"id": str, "text": str, "source": str}


class ReadCorpus(beam.PTransform):
    """Read files, folders or globs as rows of `id`, `text`, `source` and any `keep_columns`.

    With `with_rejects`, the result is a pair: the rows, and a `Reject` for each record that could not be read.
    """

    def __init__(self, inputs: Inputs, *, with_rejects: bool = False, **options: Unpack[ReadKeywords]) -> None:
        super().__init__()
        self.inputs, self.with_rejects = input_names(inputs), with_rejects
        self.options = ReadOptions(**options)  # type: ignore[arg-type]
        # With `with_rejects`, the user handles the rejects, so their rate is checked only if the user also sets a
        # limit.
        self._judge_rate = not with_rejects or "max_reject_rate" in options

    def expand(self, begin: beam.pvalue.PBegin) -> Any:
        records = self._read(begin, digest=True)
        guards = add_guards(records.batches, with_rejects=self.with_rejects, judge_rate=self._judge_rate)
        return show_records(records._replace(guards=guards), _FIELDS, with_rejects=self.with_rejects)

    def _read(self, begin: beam.pvalue.PBegin, *, digest: bool) -> Records:
        require_reachable(begin.pipeline, *self.inputs)
        # A worker lists the files, so the graph is the same size for any number of them.
        listing = begin | beam.Impulse() | "List" >> beam.Map(_list_shards, self.inputs, self.options)
        return read_listing(listing, self.options, digest=digest, give_up_early=self._judge_rate)


class ReadToMeasure(ReadCorpus):
    """ReadCorpus for the commands that count or report. They judge the input themselves, and store no digests."""

    def expand(self, begin: beam.pvalue.PBegin) -> Any:
        return show_records(self._read(begin, digest=False), _FIELDS, with_rejects=False)


def _list_shards(_impulse: bytes, inputs: list[str], options: ReadOptions) -> Listing:
    listing = find_shards(inputs, options)
    refuse_unused_options(listing.shards, options)
    return listing
