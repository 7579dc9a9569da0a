"""Prism gives each environment one worker. This runner makes two environments, and deals the job's stages to them."""

import os
from itertools import count

from apache_beam.portability.api import beam_runner_api_pb2 as api
from apache_beam.runners.portability.portable_runner import PortableRunner


class TwoPoolRunner(PortableRunner):
    @staticmethod
    def _optimize_pipeline(pipeline, options):
        pipeline = PortableRunner._optimize_pipeline(pipeline, options)
        environments, steps = pipeline.components.environments, pipeline.components.transforms.values()
        (first,) = {step.environment_id for step in steps} - {""}
        environments["second"].CopyFrom(environments[first])
        pool = api.ExternalPayload.FromString(environments[first].payload)
        pool.endpoint.url = os.environ["SECOND_POOL"]
        environments["second"].payload = pool.SerializeToString()

        par_dos = [step for step in steps if step.spec.urn == "beam:transform:pardo:v1"]
        makers, turns, chosen = {own: step for step in par_dos for own in step.outputs.values()}, count(), {}

        def environment_for(step):
            """A step stays with the one that it would be fused to."""
            sides = api.ParDoPayload.FromString(step.spec.payload).side_inputs
            (main,) = (own for tag, own in step.inputs.items() if tag not in sides)
            if main in makers:
                return environment_for(makers[main])
            return chosen[main] if main in chosen else chosen.setdefault(main, [first, "second"][next(turns) % 2])

        for step in sorted(par_dos, key=lambda step: step.unique_name):
            step.environment_id = environment_for(step)
        return pipeline
