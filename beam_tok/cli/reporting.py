"""The step that writes a report."""

from dataclasses import replace
from typing import Any

import beam_tok
from beam_tok import storage
from beam_tok.cli.encoding import Encoding
from beam_tok.cli.job import Job
from beam_tok.errors import BeamTokError
from beam_tok.report.page import Request, render
from beam_tok.tokenizer.tokenizer import Tokenizer

# Bytes of input to inspect token by token: enough for steady figures, and in a run too little to slow it.
_INSPECTED_BY_REPORT, _INSPECTED_BY_RUN = 64 << 20, 2 << 20


def add_own_report(job: Job) -> None:
    if job.counts:
        raise BeamTokError(f"{job.counts[0]} holds counts, and a report needs text")
    names = storage.told_apart(list(map(storage.printable, job.given["tokenizer"])))
    request = _request(job, job.output, names, "all the input")
    _measure_input(job, request, list(map(Tokenizer.load, job.given["tokenizer"])), _INSPECTED_BY_REPORT)


def add_run_report(job: Job, tokenizer: Any, encoding: Encoding | None) -> None:
    """It is measured on the records as they are encoded. With none to encode, an earlier report stays if it can."""
    path, names = f"{job.output}/report.html", ["tokenizer"]
    if encoding:
        from beam_tok.transforms._beam.report import add_report

        request = _request(job, path, names, "the records that this run encoded", checks_input=False)
        return add_report(
            _inspecting(request, _INSPECTED_BY_RUN, encoding.size), [tokenizer], encoding.rows, [encoding.encoded]
        )
    request = _request(job, path, names, "all the input", checks_input=False)
    if request.is_wanted():
        _measure_input(job, request, [tokenizer], _INSPECTED_BY_RUN)
    return None


def _measure_input(job: Job, request: Request, tokenizers: list[Tokenizer], inspected: int) -> None:
    if not job.corpora:
        return storage.write(request.path, render(request, tokenizers, []))
    from beam_tok.transforms._beam.report import add_report

    size = job.corpus_size()
    read = beam_tok.ReadCorpus(job.corpora, **job.reading)
    read.digest = False
    rows = job.pipeline | read
    job.phases.append(("bytes", "measuring", size))
    encoded = [rows | f"Encode{number}" >> beam_tok.Encode(own) for number, own in enumerate(tokenizers)]
    return add_report(_inspecting(request, inspected, size), tokenizers, rows, encoded)


def _inspecting(request: Request, inspected: int, size: int) -> Request:
    return replace(request, share=min(1, inspected / max(size, 1)))


def _request(job: Job, path: str, names: list[str], scope: str, **more: Any) -> Request:
    request = Request(path=path, names=names, scope=scope, samples=not job.given["no_samples"], **more)
    request.check_target()
    job.results["report"] = lambda: {"path": path}
    return request
