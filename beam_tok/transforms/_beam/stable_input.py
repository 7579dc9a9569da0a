"""Asks Flink to hold a step's input back until a checkpoint has stored it, as Java's @RequiresStableInput does.

On Dataflow, a shuffle before the step is enough. On Flink it is not, because a restore goes back to a checkpoint.
"""

from typing import Any

import apache_beam as beam
from apache_beam.portability import common_urns


def has_checkpoints(pipeline: beam.Pipeline) -> bool:
    """Flink refuses such a step in a job that takes no checkpoints."""
    interval = pipeline.options.get_all_options(retain_unknown_options=True).get("checkpointing_interval")
    return int(interval or -1) > 0


class StableParDo(beam.ParDo):
    """Beam's Python SDK has no way to set this field of a step, but its runners read it."""

    def to_runner_api_parameter(self, context: Any, **settings: Any) -> tuple[str, Any]:
        urn, payload = super().to_runner_api_parameter(context, **settings)
        payload.requires_stable_input = True
        context.add_requirement(common_urns.requirements.REQUIRES_STABLE_INPUT.urn)
        return urn, payload
