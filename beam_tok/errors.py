"""The error for faults that a user can put right, and the checks that raise it."""

import importlib.util
from collections.abc import Collection


class BeamTokError(ValueError):
    """Bad input, options or stored files. The message is one line that names the cause.

    A message names an option by its Python name in backticks, such as `vocab_size`. The command line prints that as
    --vocab-size.
    """


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise BeamTokError(f"`{name}` must be one of {', '.join(choices)}, not {value!r}")


def require_between(name: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise BeamTokError(f"`{name}` must be from {least:,} to {most:,}, not {value}")


def require_format(path: str, found: int, supported: int) -> None:
    if not isinstance(found, int):
        raise BeamTokError(f"{path} is damaged: its format version is not a number")
    if found > supported:
        raise BeamTokError(f"{path} has format version {found}, which needs a newer beam_tok")


def require_extra(purpose: str, module: str, extra: str) -> None:
    try:
        is_there = importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # The package that would hold the module is missing too.
        is_there = False
    if not is_there:
        raise BeamTokError(f"{purpose} needs {module}: in beam_tok's source folder, run: pip install '.[{extra}]'")
