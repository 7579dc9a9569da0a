"""Runs a command's pipeline, here or elsewhere."""

from typing import Any

import apache_beam as beam

from beam_tok.cli.display import Phase, progress_bars
from beam_tok.cli.terminal import note
from beam_tok.dataset.staging import clear_staging
from beam_tok.transforms._beam.runners import environment_of, is_local, remove_temp_folder

_ONLY_BUILD = ("dry_run", "template_location", "output_executable_path")


def launch(pipeline: beam.Pipeline, phases: list[Phase], staging: list[str]) -> bool:
    """Say whether it has finished, rather than been left to run."""
    here = environment_of(pipeline) == "HERE"
    try:
        with progress_bars(phases if here else []):
            result = pipeline.run()
            if not is_local(pipeline):
                options = pipeline.options.get_all_options()
                if any(map(options.get, _ONLY_BUILD)):
                    note("the job was built, but not started")
                    return False
                reliance = "its workers are in" if here else "it does not need"
                note(f"job {_id_of(result)} is running; {reliance} this process")
                if options["no_wait_until_finish"] and not here:
                    return False
            state = result.wait_until_finish()
    finally:
        remove_temp_folder(pipeline)
        for folder in staging if here else ():  # a job elsewhere may still need its files
            clear_staging(folder)
    if state != beam.runners.runner.PipelineState.DONE:
        raise OSError(f"the job ended in the state {state}")
    return True


def _id_of(result: Any) -> str:
    return result.job_id() if hasattr(result, "job_id") else getattr(result, "_job_id", "")
