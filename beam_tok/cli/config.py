"""`--config FILE.toml`. The file's entries become arguments, so they get the same checks as the command line's.

A key is an option's name, such as `vocab-size` or `vocab_size`. One file can serve several commands: each passes over
the entries that only others take, and a table such as `[train]` holds entries for that command alone.
"""

from typing import Any

import click

from beam_tok import storage

# Each of these keys is passed over if the command line has the option that it would clash with.
_DISPLACED_BY = {"vocab_size": "merges", "merges": "vocab_size", "length": "--to=megatron"}


def args_from_config(path: str, context: click.Context, given: set[str]) -> tuple[list[str], list[str]]:
    """Return the file's options and its positional arguments, without those whose names are in `given`."""
    commands = getattr(context.find_root().command, "commands", {})
    content, ours = _read(path), _by_key(context.command)
    tables = {name: content.pop(name) for name in commands if isinstance(content.get(name), dict)}
    elsewhere = {key for command in commands.values() for key in _by_key(command)} - ours.keys()
    entries = [(key, value) for key, value in content.items() if key.replace("-", "_") not in elsewhere]
    chosen = {}
    for key, value in [*entries, *tables.get(context.command.name or "", {}).items()]:
        param = ours.get(key.replace("-", "_"))
        chosen[param.name if param else key] = param, value
    flags: list[str] = []
    arguments: list[str] = []
    for name, (param, value) in chosen.items():
        if name in given or _DISPLACED_BY.get(name) in given:
            continue
        is_switch = param.is_flag if isinstance(param, click.Option) else False
        if not (_is_beams(name, value, ours) if param is None else is_switch == isinstance(value, bool)):
            what = "no option" if param is None else "true or false" if is_switch else "no switch, and needs a value"
            raise click.UsageError(f"in {path}, {name!r} is {what}")
        if isinstance(param, click.Argument):
            arguments += _texts(value)
        elif isinstance(value, bool):
            flags += [param.opts[-1] if param else f"--{name}"] * value
        else:
            flags += [f"{param.opts[-1] if param else f'--{name}'}={text}" for text in _texts(value)]
    return flags, arguments


def _is_beams(name: str, value: Any, ours: dict[str, Any]) -> bool:
    """Whether a key could be an option of Beam's, or of a job server's."""
    from beam_tok.transforms.make_pipeline import runner_options

    is_misspelt = runner_options([f"--{name}"], [f"--{key}" for key in ours]).get(f"--{name}")
    return not (is_misspelt or "-" in name or isinstance(value, dict))


def _read(path: str) -> dict[str, Any]:
    import tomllib

    if (data := storage.read(storage.canonical(path))) is None:
        raise click.UsageError(f"the config file {path} does not exist")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except ValueError as error:
        raise click.UsageError(f"{path} is not valid TOML: {error}") from None


def _by_key(command: click.Command) -> dict[str, Any]:
    """A command's parameters, by their Python names and by their flags: both `weights` and `weight` are keys."""
    params = [param for param in command.params if param.name != "config"]
    return {key: param for param in params for key in (param.name, param.opts[-1].lstrip("-").replace("-", "_")) if key}


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [f"{name}={own}" for name, own in value.items()]
    return list(map(str, value)) if isinstance(value, list) else [str(value)]
