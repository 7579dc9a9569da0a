"""One run of a command: its inputs, its pipeline if it comes to need one, and its summary."""

import json
import time
from collections.abc import Callable
from typing import Any

from beam_tok import storage
from beam_tok.cli import summary
from beam_tok.cli.display import Phase, announce_compiling
from beam_tok.cli.flags import chosen
from beam_tok.cli.process import DRIFTED
from beam_tok.cli.terminal import note, say
from beam_tok.corpus.shards import absolute, find_shards, paths_named
from beam_tok.dataset.counts import counts_named
from beam_tok.options import ReadOptions

Given = dict[str, Any]  # the command's options, by name


class Job:
    def __init__(self, given: Given, started: float) -> None:
        announce_compiling()
        self.given, self._started = given, started
        self.output = storage.canonical(given["output"])
        self.reading = chosen(ReadOptions, given)
        self._pipeline = None
        inputs = [absolute(name) for name in given["inputs"]]
        if given["beam_args"]:  # they also say how to reach object stores
            from beam_tok.transforms._beam.runners import require_reachable

            require_reachable(self.pipeline, *inputs, self.output)
        counts = {name: counts_named(name) for name in inputs}
        self.counts = sorted({folder for folders in counts.values() for folder in folders})
        self.corpora = [name for name in inputs if not counts[name] or paths_named(name)]
        self.phases: list[Phase] = []
        self.staging: list[str] = []
        self.results: dict[str, Callable[[], dict[str, Any]]] = {}  # by section of the summary

    @property
    def pipeline(self) -> Any:
        """Importing Beam takes a second, which a run with nothing to do is spared."""
        if self._pipeline is None:
            from beam_tok.transforms._beam.runners import make_pipeline

            self._pipeline = make_pipeline(self.given["beam_args"])
        return self._pipeline

    def corpus_size(self) -> int:
        return sum(shard.size for shard in find_shards(self.corpora, ReadOptions(**self.reading)))

    def finish(self) -> int:
        """Run any steps, print the summary, and give the exit code."""
        if self._pipeline and self._pipeline.transforms_stack[0].parts:
            from beam_tok.cli.launch import launch

            if not launch(self._pipeline, self.phases, self.staging):
                return 0
        results: dict[str, Any] = {name: fetch() for name, fetch in self.results.items()}
        results["seconds"] = round(time.monotonic() - self._started, 2)
        for line in [json.dumps(results, ensure_ascii=False)] if self.given["json"] else summary.lines(results):
            say(line)
        for line in summary.warnings(results):
            note(line)
        return DRIFTED if "dataset" in results and results["dataset"]["drift"]["breached"] else 0
