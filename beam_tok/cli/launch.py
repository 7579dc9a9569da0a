"""Runs a command's pipeline, on this machine or on a cluster."""

import apache_beam as beam

from beam_tok.cli.terminal import note
from beam_tok.private_beam import job_id_of
from beam_tok.transforms._beam.runners import is_local, needs_launcher, remove_temp_folder

# With any of these options, Beam builds the job without starting it.
_ONLY_BUILD = ("dry_run", "template_location", "output_executable_path")


def launch(pipeline: beam.Pipeline) -> bool:
    """Run the pipeline. Return True if it has finished, and False if it was only built or was left running."""
    options = {} if is_local(pipeline) else pipeline.options.get_all_options()
    is_needed = is_local(pipeline) or needs_launcher(pipeline)
    try:
        result = pipeline.run()
        if any(map(options.get, _ONLY_BUILD)):
            note("the job was built, but not started")
            return False
        if options:
            note(f"job {job_id_of(result)} is running; it {'needs' if is_needed else 'does not need'} this process")
            if options["no_wait_until_finish"] and not is_needed:
                return False
        state = result.wait_until_finish()
    finally:
        remove_temp_folder(pipeline)
    if state != beam.runners.runner.PipelineState.DONE:
        raise OSError(f"the job ended in the state {state}")
    return True
