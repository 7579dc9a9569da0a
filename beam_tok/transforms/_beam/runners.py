"""Where a pipeline runs: making one from Beam's options, and what its workers can reach."""

import argparse
import logging
import tempfile
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, SetupOptions, StandardOptions

from beam_tok import storage
from beam_tok.errors import BeamTokError
from beam_tok.jit.threads import cores

_LOCAL_RUNNERS = ("FnApiRunner", "BundleBasedDirectRunner", "SwitchingDirectRunner")
_TEMP = "_beam_tok_temp"


class BeamTokOptions(PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--shared_disk", action="store_true", help="Every worker has this machine's paths mounted.")


class _OptionsWithKeptViews(PipelineOptions):
    """Beam builds an argument parser for each view, ten times a step. Views share their values, so one will do."""

    def view_as(self, cls: type) -> Any:
        views = self.__dict__.setdefault("_views", {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        return views[cls]


def make_pipeline(args: Sequence[str] = ()) -> beam.Pipeline:
    """A pipeline for flags such as `--runner=FlinkRunner`. With none, it runs here on every core.

    Workers that start in a container are sent this package, unless the flags say how they get it.
    """
    options = _OptionsWithKeptViews(list(args))
    _refuse_unknown(args)
    standard, direct = options.view_as(StandardOptions), options.view_as(DirectOptions)
    if (standard.runner or "direct").lower() in ("direct", "directrunner"):
        # DirectRunner would first try to download Prism, with no timeout. This is its other engine.
        standard.runner = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"
        if not any(arg.startswith("--direct_num_workers") for arg in args):
            direct.direct_num_workers = cores()
        # It warns that workers in one process cannot run in parallel, but ours release the GIL.
        logging.getLogger("apache_beam.runners.portability.fn_api_runner.fn_runner").addFilter(_not_about_workers)
    pipeline = beam.Pipeline(options=options)
    if not is_local(pipeline):
        _send_package(pipeline)
    return pipeline


def is_local(pipeline: beam.Pipeline) -> bool:
    """Whether the runner is one of those inside Beam's Python SDK."""
    return type(pipeline.runner).__name__ in _LOCAL_RUNNERS


def environment_of(pipeline: beam.Pipeline) -> str:
    """How workers start: "HERE" (with the launcher), "DOCKER", "PROCESS" or "EXTERNAL"."""
    if is_local(pipeline):
        return "HERE"
    runner, options = type(pipeline.runner).__name__, pipeline.options.get_all_options()
    if "Dataflow" in runner:
        return "DOCKER"
    own_cluster = runner == "PrismRunner" or (
        runner == "FlinkRunner" and options["flink_master"] in ("[auto]", "[local]")
    )
    kind = options["environment_type"] or ("LOOPBACK" if own_cluster else "DOCKER")
    return "HERE" if kind == "LOOPBACK" or (options["job_endpoint"] == "embed" and kind != "DOCKER") else kind


def require_reachable(pipeline: beam.Pipeline, *paths: str) -> None:
    local = [path for path in paths if not storage.is_remote(path)]
    if local and environment_of(pipeline) != "HERE" and not pipeline.options.view_as(BeamTokOptions).shared_disk:
        raise BeamTokError(
            f"{local[0]} is a local path, which this runner's workers cannot reach: use gs:// or s3://, "
            "or pass --shared_disk if they all mount it"
        )


def temp_folder(pipeline: beam.Pipeline, inside: str | None = None) -> str:
    """A folder on this machine that goes when the pipeline does, or at `remove_temp_folder`."""
    if not hasattr(pipeline, _TEMP):
        folder = tempfile.TemporaryDirectory(prefix="beam-tok-", dir=inside, ignore_cleanup_errors=True)
        setattr(pipeline, _TEMP, folder)
    return getattr(pipeline, _TEMP).name


def remove_temp_folder(pipeline: beam.Pipeline) -> None:
    if hasattr(pipeline, _TEMP):
        getattr(pipeline, _TEMP).cleanup()


def spill_folder(pipeline: beam.Pipeline) -> str | None:
    """Where tables wait between steps, if the runner is local."""
    return temp_folder(pipeline) if is_local(pipeline) else None


def _send_package(pipeline: beam.Pipeline) -> None:
    from beam_tok.transforms._beam.shipping import pack_wheel

    setup, options = pipeline.options.view_as(SetupOptions), pipeline.options.get_all_options()
    own_image = options["sdk_container_image"] or (
        environment_of(pipeline) == "DOCKER" and options["environment_config"]
    )
    packages = setup.extra_packages or []
    if environment_of(pipeline) != "HERE" and not own_image and not any("beam_tok-" in name for name in packages):
        setup.extra_packages = [*packages, pack_wheel(temp_folder(pipeline))]


def _refuse_unknown(args: Sequence[str]) -> None:
    """Beam only logs an option that it does not know, and takes any prefix of one that it does."""
    flags = [arg.partition("=")[0] for arg in args if arg.startswith("-")]
    if not flags:
        return
    known = beam_flags()
    for flag in flags:
        if flag not in known:
            raise BeamTokError(f"no such option: {flag}")


def beam_flags() -> dict[str, bool]:
    """Beam's options, each with whether it takes a value."""
    from apache_beam.options.pipeline_options import _BeamArgumentParser

    parser = _BeamArgumentParser(conflict_handler="resolve", add_help=False)
    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    return {flag: action.nargs != 0 for action in parser._actions for flag in action.option_strings}


def _not_about_workers(record: logging.LogRecord) -> bool:
    return "direct_num_workers" not in str(record.msg)
