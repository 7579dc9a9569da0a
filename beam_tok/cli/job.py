"""One run of a command: its inputs, its Beam pipeline if it needs one, and its summary."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from beam_tok import storage
from beam_tok.cli import outcome, summary
from beam_tok.cli.flags import chosen
from beam_tok.cli.process import DRIFTED, prepare_worker
from beam_tok.cli.progress import Phase, show_progress
from beam_tok.cli.terminal import prepare_kernels
from beam_tok.corpus.finding import absolute, find_files
from beam_tok.corpus.formats import FORMATS
from beam_tok.corpus.pipes import copy_pipe, is_pipe
from beam_tok.errors import BeamTokError
from beam_tok.options import ReadOptions

if TYPE_CHECKING:
    from beam_tok.temp_folders import TempFolder

Given = dict[str, Any]  # This holds the command's options by name.


class Job:
    def __init__(self, given: Given, started: float = outcome.STARTED) -> None:
        from beam_tok.dataset.counts import counts_named
        from beam_tok.jobs.sharing import Sharing

        prepare_kernels()
        self.sharing = Sharing(prepare_worker)
        self.given, self._started = given, started
        self.output = storage.canonical(given["output"])
        self.reading = chosen(ReadOptions, given)
        self.is_local = self._works_here = True
        self._pipeline, self._has_steps = None, False
        self._temp_folders: list[TempFolder] = []
        inputs = [self._copy_of(name) if is_pipe(name) else absolute(name) for name in given["inputs"]]
        # Beam's options also say how to reach object stores, so the pipeline must exist before any input is looked at.
        if given["beam_args"]:
            from beam_tok.transforms._beam.runners import environment_of, is_local
            from beam_tok.transforms._beam.shipping import require_reachable

            require_reachable(self.pipeline, *inputs, self.output)
            self.is_local, self._works_here = is_local(self.pipeline), environment_of(self.pipeline) == "HERE"
            self._has_steps = False
        counts = {name: counts_named(name) for name in inputs}
        self.counts = sorted({folder for folders in counts.values() for folder in folders})
        self.corpora = [name for name in inputs if not counts[name] or find_files(name).files]
        # With none of Beam's options, a job runs in this process's threads if it can, which spares importing Beam.
        self.uses_beam = bool(given["beam_args"] or self.counts)
        self.phases: list[Phase] = []
        self.steps: list[Callable[[], object]] = []  # These run in this process, before any pipeline.
        self.clean_ups: list[Callable[[], None]] = []  # These are called if the job fails.
        # Each function is called after the job has run, and returns one section of the summary.
        self.results: dict[str, Callable[[], Any]] = {}

    def _copy_of(self, pipe: str) -> str:
        from beam_tok.corpus.shards import format_of

        if self.given.get("watch"):
            raise BeamTokError("`watch` needs files or folders, and cannot watch a pipe")
        if not (format_name := format_of(pipe, self.reading.get("format"))[0]):
            raise BeamTokError(f"{pipe} is a pipe, so say what it holds with `format`")
        return copy_pipe(pipe, self.temp_folder(), FORMATS[format_name].suffixes[0])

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

    def list_corpus(self, phase: str, passes: int = 1) -> list[Any]:
        """Return the shards of all the inputs. They are listed here, so that a mistake is found before any work."""
        from beam_tok.corpus.shards import find_shards, refuse_unused_options

        options = ReadOptions(**self.reading)
        shards, skipped = find_shards(self.corpora, options)
        refuse_unused_options(shards, options)
        self.phases += [("bytes", phase, sum(shard.size for shard in shards))] * passes
        self.results["skipped"] = lambda: skipped
        return shards

    def read_corpus(self, phase: str, keep_columns: tuple[str, ...] = ()) -> tuple[Any, int]:
        """Return the rows of all the input files, and the files' total size."""
        size = sum(shard.size for shard in self.list_corpus(phase))
        from beam_tok.transforms.read_corpus import ReadToMeasure

        return self.pipeline | ReadToMeasure(self.corpora, **self.reading | {"keep_columns": keep_columns}), size  # type: ignore[arg-type]

    def temp_folder(self) -> str:
        """A new folder on this machine, which is removed when the job ends."""
        from beam_tok.temp_folders import TempFolder

        self._temp_folders.append(TempFolder())
        return self._temp_folders[-1].path

    def finish(self) -> int:
        """Run any steps, print the summary, and return the exit code."""
        try:
            with show_progress(self.phases if self._works_here else []):
                for step in self.steps:
                    step()
                if self._has_steps:
                    from beam_tok.cli.launch import launch

                    if not launch(self._pipeline):
                        outcome.print_ending("submitted")
                        return 0
        except BaseException:
            for clean_up in self.clean_ups if self._works_here else ():  # A job elsewhere may still need its files.
                clean_up()
            raise
        finally:
            for folder in self._temp_folders:
                folder.remove()
        return self.print_summary()

    def print_summary(self) -> int:
        results: dict[str, Any] = {name: fetch() for name, fetch in self.results.items()}
        has_drifted = "dataset" in results and results["dataset"]["drift"]["breached"]
        summary.show(
            outcome.stamped(results, "drifted" if has_drifted else "ok", self._started), as_json=self.given["json"]
        )
        return DRIFTED if has_drifted else 0
