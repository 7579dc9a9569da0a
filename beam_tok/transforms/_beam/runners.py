"""Where a pipeline runs, and what its workers can reach."""

import argparse
import sys
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_tok.temp_folders import TempFolder

_TEMP = "_beam_tok_temp"
_RUNNER_MODULES = {
    "FnApiRunner": "portability.fn_api_runner.fn_runner",
    "SwitchingDirectRunner": "direct.direct_runner",
    "BundleBasedDirectRunner": "direct.direct_runner",
    "PrismRunner": "portability.prism_runner",
    "FlinkRunner": "portability.flink_runner",
    "DataflowRunner": "dataflow.dataflow_runner",
}


class BeamTokOptions(PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--shared_disk", action="store_true", help="Every worker has this machine's paths mounted.")


def is_runner(runner: Any, *classes: str) -> bool:
    """Like `isinstance`, but without the slow import of each runner.

    A class that was never imported has no instances.
    """
    modules = ((sys.modules.get(f"apache_beam.runners.{_RUNNER_MODULES[name]}"), name) for name in classes)
    return any(module and isinstance(runner, getattr(module, name)) for module, name in modules)


def is_local(pipeline: beam.Pipeline) -> bool:
    """Whether the runner is one of those inside Beam's Python SDK."""
    return is_runner(pipeline.runner, "FnApiRunner", "SwitchingDirectRunner", "BundleBasedDirectRunner")


def passes_rows_in_bulk(collection: beam.PCollection) -> bool:
    """Whether the runner supports batched DoFns.

    BundleBasedDirectRunner does not, and DirectRunner may pick it for a stream.
    """
    runner = collection.pipeline.runner
    may_switch = is_runner(runner, "SwitchingDirectRunner") and not collection.is_bounded
    return not (may_switch or is_runner(runner, "BundleBasedDirectRunner"))


def environment_of(pipeline: beam.Pipeline) -> str:
    """How the workers start: "HERE" (with the launcher), "DOCKER", "PROCESS" or "EXTERNAL"."""
    if is_local(pipeline):
        return "HERE"
    runner, options = pipeline.runner, pipeline.options.get_all_options()
    if is_runner(runner, "DataflowRunner"):
        return "DOCKER"
    is_local_flink = is_runner(runner, "FlinkRunner") and not has_master(pipeline)
    kind = options["environment_type"] or (
        "LOOPBACK" if is_local_flink or is_runner(runner, "PrismRunner") else "DOCKER"
    )
    return "HERE" if kind == "LOOPBACK" or (options["job_endpoint"] == "embed" and kind != "DOCKER") else kind


def temp_folder(pipeline: beam.Pipeline) -> str:
    """A folder on this machine. It is removed when the pipeline is collected, or by `remove_temp_folder`."""
    if not hasattr(pipeline, _TEMP):
        setattr(pipeline, _TEMP, TempFolder())
    return getattr(pipeline, _TEMP).path


def remove_temp_folder(pipeline: beam.Pipeline) -> None:
    if hasattr(pipeline, _TEMP):
        getattr(pipeline, _TEMP).remove()


def spill_folder(pipeline: beam.Pipeline) -> str | None:
    """The folder in which a local runner keeps word tables between steps. It is None for any other runner."""
    return temp_folder(pipeline) if is_local(pipeline) else None


def needs_launcher(pipeline: beam.Pipeline) -> bool:
    """Whether the job ends with this process, because its workers or its job server were started here.

    A job server that Beam starts for Flink reports RUNNING before it has submitted the job. Ask before the pipeline is
    run, because running it changes its options.
    """
    options, runner = pipeline.options.get_all_options(), pipeline.runner
    if environment_of(pipeline) == "HERE":
        return True
    if is_runner(runner, "DataflowRunner"):
        return False
    submits_jar = options["flink_submit_uber_jar"] or options["spark_submit_uber_jar"]
    return options["job_endpoint"] == "embed" or not (options["job_endpoint"] or (submits_jar and has_master(pipeline)))


def has_master(pipeline: beam.Pipeline) -> bool:
    """Whether the job goes to a Flink or Spark cluster that is running already."""
    options = pipeline.options.get_all_options()
    if is_runner(pipeline.runner, "FlinkRunner"):
        return options["flink_master"] not in ("[auto]", "[local]")
    return bool(options["spark_rest_url"])
