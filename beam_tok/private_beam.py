"""Every use of a name that Beam keeps private. Check these whenever Beam is upgraded.

This module does not import Beam, because `storage` uses it and must work without Beam.
"""

import sys
from typing import Any


def file_system_options() -> Any:
    """The options of the latest pipeline in this process, or None. Beam has no public way to ask for them."""
    file_systems = getattr(sys.modules.get("apache_beam.io.filesystems"), "FileSystems", None)
    return file_systems and file_systems._pipeline_options


def set_windowing(collection: Any, windowing: Any) -> None:
    """Change a collection's trigger. WindowInto would assign the windows again, and so multiply sliding ones."""
    collection._windowing = windowing


def job_id_of(result: Any) -> str:
    """Dataflow's result gives its id in public, and a portable runner's does not."""
    return result.job_id() if hasattr(result, "job_id") else getattr(result, "_job_id", "")
