"""make_pipeline: a pipeline from Beam's command-line options, with the defaults that suit our transforms."""

import difflib
import logging
from collections.abc import Iterable, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    DirectOptions,
    FlinkRunnerOptions,
    PipelineOptions,
    StandardOptions,
)
from apache_beam.runners import create_runner

from beam_tok.errors import BeamTokError
from beam_tok.jit.threads import cores
from beam_tok.transforms._beam.runners import has_master, is_local, is_runner
from beam_tok.transforms._beam.shipping import send_package

_LIKENESS = 0.87  # A flag that is this much like a known one, by difflib's measure, is taken for a misspelling of it.
# Local workers are threads. More than this would only wait for the GIL, and each takes a tenth of a second to set up.
_MOST_LOCAL_WORKERS = 16
_LOCAL_ENGINE = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"


def make_pipeline(args: Sequence[str] = ()) -> beam.Pipeline:
    """A pipeline for flags such as `--runner=FlinkRunner`. With no flags, it runs here, on up to 16 cores.

    Workers that start in a container are sent this package, unless the flags say how they get it.
    """
    options = _OptionsWithCachedViews(list(args))
    standard, direct = options.view_as(StandardOptions), options.view_as(DirectOptions)
    if not standard.runner or is_runner(create_runner(standard.runner), "SwitchingDirectRunner"):
        # DirectRunner would first try to download Prism, with no timeout. FnApiRunner is what it falls back on.
        standard.runner = _LOCAL_ENGINE
        if not any(arg.startswith("--direct_num_workers") for arg in args):
            direct.direct_num_workers = min(cores(), _MOST_LOCAL_WORKERS)
        # FnApiRunner warns that workers in one process cannot run in parallel. Ours can, because they release the GIL.
        logging.getLogger("apache_beam.runners.portability.fn_api_runner.fn_runner").addFilter(_is_not_about_workers)
    pipeline = beam.Pipeline(options=options)
    _refuse_unknown(args, pipeline)
    if not is_local(pipeline):
        _stage_for_flink(pipeline)
        send_package(pipeline)
    return pipeline


def beam_flags() -> dict[str, bool]:
    """Each of Beam's flags, with whether it takes a value."""
    recorder = _FlagRecorder()
    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(recorder)  # Despite its underscore, this is the hook that Beam documents.
    return recorder.flags


class _FlagRecorder:
    """Stands in for an argument parser, and records the flags that Beam adds to it."""

    def __init__(self) -> None:
        self.flags: dict[str, bool] = {}

    def add_argument(self, *flags: str, action: Any = None, **_settings: Any) -> None:
        self.flags |= dict.fromkeys(flags, action not in ("store_true", "store_false", "store_const", "count"))

    add_value_provider_argument = add_argument

    def add_argument_group(self, *_args: Any, **_settings: Any) -> _FlagRecorder:
        return self

    add_mutually_exclusive_group = add_argument_group


class _OptionsWithCachedViews(PipelineOptions):
    """Pipeline options that cache the result of `view_as`.

    Beam asks for about ten views for each step, and builds an argument parser for each. Views share their values, so
    one view of each class is enough.
    """

    def view_as(self, cls: type) -> Any:
        views = self.__dict__.setdefault("_views", {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        return views[cls]


def runner_options(args: Sequence[str], our_flags: Iterable[str] = ()) -> dict[str, str | None]:
    """Check the flags that Beam's Python SDK does not know. For each, return None, or the flag that it may misspell.

    A cluster's job server has options of its own, such as Flink's --checkpointing_interval. Beam passes those on.
    """
    flags = [arg.partition("=")[0] for arg in args if arg.startswith("--")]
    known = [*beam_flags(), *our_flags] if flags else []
    close = {flag: difflib.get_close_matches(flag, known, 1, _LIKENESS) for flag in flags if flag not in known}
    return {flag: found[0] if found else None for flag, found in close.items()}


def _refuse_unknown(args: Sequence[str], pipeline: beam.Pipeline) -> None:
    """Beam itself would only log an unknown flag, or would take it for an abbreviation."""
    for flag, likely in runner_options(args).items():
        if likely or "-" in flag[2:] or is_local(pipeline):
            raise BeamTokError(f"no such option: {flag}" + f"; did you mean {likely}?" * bool(likely))


def _stage_for_flink(pipeline: beam.Pipeline) -> None:
    """By default, the job server keeps the workers' files in this machine's temp folder, where they cannot read them.

    An uber jar carries those files to the cluster instead.
    """
    options = pipeline.options.get_all_options()
    is_settled = options["artifacts_dir"] or options["job_endpoint"] or options["output_executable_path"]
    if is_runner(pipeline.runner, "FlinkRunner") and has_master(pipeline) and not is_settled:
        pipeline.options.view_as(FlinkRunnerOptions).flink_submit_uber_jar = True


def _is_not_about_workers(record: logging.LogRecord) -> bool:
    return "direct_num_workers" not in str(record.msg)
