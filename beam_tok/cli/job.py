"""One run of a command: its inputs, its Beam pipeline if it needs one, and its summary."""

import json
import time
from collections.abc import Callable
from typing import Any

from beam_tok import storage
from beam_tok.cli import summary
from beam_tok.cli.flags import chosen
from beam_tok.cli.process import DRIFTED, STARTED
from beam_tok.cli.terminal import Phase, announce_compiling, note, say
from beam_tok.corpus.finding import absolute, find_files
from beam_tok.corpus.formats import FORMATS
from beam_tok.corpus.pipes import copy_pipe, is_pipe
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions
from beam_tok.temp_folders import TempFolder

Given = dict[str, Any]  # This holds the command's options by name.


class Job:
    def __init__(self, given: Given, started: float = STARTED) -> None:
        from beam_tok.dataset.counts import counts_named

        announce_compiling()
        self.given, self._started = given, started
        self.output = storage.canonical(given["output"])
        self.reading = chosen(ReadOptions, given)
        self.is_local = True
        self._pipeline, self._has_steps = None, False
        self._copies: list[TempFolder] = []
        inputs = [self._copy_of(name) if is_pipe(name) else absolute(name) for name in given["inputs"]]
        # Beam's options also say how to reach object stores, so the pipeline must exist before any input is looked at.
        if given["beam_args"]:
            from beam_tok.transforms._beam.runners import is_local, require_reachable

            require_reachable(self.pipeline, *inputs, self.output)
            self.is_local, self._has_steps = is_local(self.pipeline), False
        counts = {name: counts_named(name) for name in inputs}
        self.counts = sorted({folder for folders in counts.values() for folder in folders})
        self.corpora = [name for name in inputs if not counts[name] or find_files(name).files]
        self.phases: list[Phase] = []
        self.clean_ups: list[Callable[[], None]] = []  # These are called if the pipeline fails.
        # Each function is called after the job has run, and returns one section of the summary.
        self.results: dict[str, Callable[[], Any]] = {}

    def _copy_of(self, pipe: str) -> str:
        from beam_tok.corpus.shards import format_of

        if self.given.get("watch"):
            raise BeamTokError("`watch` needs files or folders, and cannot watch a pipe")
        if not (format_name := format_of(pipe, self.reading.get("format"))[0]):
            raise BeamTokError(f"{pipe} is a pipe, so say what it holds with `format`")
        self._copies.append(TempFolder())
        return copy_pipe(pipe, self._copies[-1].path, FORMATS[format_name].suffixes[0])

    @property
    def pipeline(self) -> Any:
        """The Beam pipeline.

        It is made on first use, because importing Beam takes a second and some runs have nothing to do.
        """
        if self._pipeline is None:
            from beam_tok.transforms.make_pipeline import make_pipeline

            self._pipeline = make_pipeline(self.given["beam_args"])
        self._has_steps = True
        return self._pipeline

    def read_corpus(self, phase: str, keep_columns: tuple[str, ...] = ()) -> tuple[Any, int]:
        """Return the rows of all the input files, and the files' total size.

        The files are listed here, so that a mistake in the inputs is found before Beam starts.
        """
        from beam_tok.corpus.shards import find_shards, refuse_unused_options

        options = ReadOptions(**self.reading)
        shards, skipped = find_shards(self.corpora, options)
        refuse_unused_options(shards, options)
        size = sum(shard.size for shard in shards)
        self.phases.append(("bytes", phase, size))
        self.results["skipped"] = lambda: skipped

        from beam_tok.transforms.read_corpus import ReadToMeasure

        return self.pipeline | ReadToMeasure(self.corpora, **self.reading | {"keep_columns": keep_columns}), size  # type: ignore[arg-type]

    def finish(self) -> int:
        """Run any steps, print the summary, and return the exit code."""
        if self._has_steps:
            from beam_tok.cli.launch import launch

            if not launch(self._pipeline, self.phases, self.clean_ups):
                return 0
        return self.print_summary()

    def print_summary(self) -> int:
        results: dict[str, Any] = {name: fetch() for name, fetch in self.results.items()}
        results["seconds"] = round(time.monotonic() - self._started, 2)
        for line in [json.dumps(results, ensure_ascii=False)] if self.given["json"] else summary.lines(results):
            say(line)
        for line in summary.warnings(results):
            note(line)
        return DRIFTED if "dataset" in results and results["dataset"]["drift"]["breached"] else 0
