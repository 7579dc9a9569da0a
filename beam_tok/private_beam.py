"""Every use of a name that Beam keeps private. Check these whenever Beam is upgraded.

Beam is imported only inside functions, because `storage` uses this module and must work without Beam.
"""

from typing import Any


def has_file_system_options() -> bool:
    """Beam has no public way to ask whether a pipeline has set them."""
    from apache_beam.io.filesystems import FileSystems

    return FileSystems._pipeline_options is not None


def set_windowing(collection: Any, windowing: Any) -> None:
    """Change a collection's trigger. WindowInto would assign the windows again, and so multiply sliding ones."""
    collection._windowing = windowing


def job_id_of(result: Any) -> str:
    """Dataflow's result gives its id in public, and a portable runner's does not."""
    return result.job_id() if hasattr(result, "job_id") else getattr(result, "_job_id", "")
