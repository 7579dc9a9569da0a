"""The steps that measure a corpus for the `report` command, and write the page."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter
from apache_beam.transforms.window import GlobalWindows

from beam_tok import storage
from beam_tok.corpus.accounts import Account, judge
from beam_tok.corpus.batch import Batch
from beam_tok.options import EncodeOptions
from beam_tok.report.measuring import Measurements, Measurer
from beam_tok.report.page import Request, render
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.transforms._beam.large_arguments import for_workers
from beam_tok.transforms._beam.lineage import lineage_of


def add_report(request: Request, tokenizers: list[Tokenizer], rows: beam.PCollection) -> None:
    """Add the steps that measure `rows` and write the page. The rows must come straight from ReadCorpus."""
    lean = [for_workers(tokenizer, rows.pipeline) for tokenizer in tokenizers]
    results = lineage_of(rows).batches | "Measure" >> beam.ParDo(_Measure(request), lean)
    _ = (
        rows.pipeline
        | "BeginReport" >> beam.Impulse()
        | "Report" >> beam.Map(_write, request, tokenizers, AsIter(results))
    )


class _Measure(beam.DoFn):
    """Gives each batch's account, and each bundle's measurements."""

    def __init__(self, request: Request) -> None:
        self._options, self._share = EncodeOptions(specials=request.specials), request.share

    def start_bundle(self) -> None:
        self._measurer: Measurer | None = None

    def process(self, batch: Batch, tokenizers: list[Tokenizer]) -> Iterator[Any]:
        yield Account.of(batch)
        self._measurer = self._measurer or Measurer(tokenizers, self._options, self._share)
        self._measurer.add(batch)

    def finish_bundle(self) -> Iterator[Any]:
        if self._measurer:
            yield GlobalWindows.windowed_value(self._measurer.finish())


def _write(_impulse: bytes, request: Request, tokenizers: list[Tokenizer], results: Iterable[Any]) -> None:
    measured, accounts = Measurements.empty(tokenizers), []
    for result in results:
        if isinstance(result, Account):
            accounts.append(result)
        else:
            measured.add(result)
    judge(accounts)
    storage.write(request.path, render(request, tokenizers, measured))
