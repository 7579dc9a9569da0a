"""Runs a command's pipeline, on this machine or on a cluster."""

import apache_beam as beam

from beam_tok.cli.terminal import note
from beam_tok.private_beam import job_id_of
from beam_tok.transforms._beam.runners import environment_of, is_local, remove_temp_folder

# With any of these options, Beam builds the job without starting it.
_ONLY_BUILD = ("dry_run", "template_location", "output_executable_path")


def launch(pipeline: beam.Pipeline) -> bool:
    """Run the pipeline. Return True if it has finished, and False if it was only built or was left running."""
    try:
        result = pipeline.run()
        if not is_local(pipeline):
            options, here = pipeline.options.get_all_options(), environment_of(pipeline) == "HERE"
            if any(map(options.get, _ONLY_BUILD)):
                note("the job was built, but not started")
                return False
            reliance = "its workers are in" if here else "it does not need"
            note(f"job {job_id_of(result)} is running; {reliance} this process")
            if options["no_wait_until_finish"] and not here:
                return False
        state = result.wait_until_finish()
    finally:
        remove_temp_folder(pipeline)
    if state != beam.runners.runner.PipelineState.DONE:
        raise OSError(f"the job ended in the state {state}")
    return True
