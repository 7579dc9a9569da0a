"""How a command line is parsed: our own options, Beam's, and those of a config file."""

from typing import Any

import click

from beam_tok.cli import outcome
from beam_tok.cli.config import args_from_config


class Command(click.Command):
    """Refuses an option that is given twice. Click would silently keep only the last value."""

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        _, _, in_order = self.make_parser(context).parse_args(list(args))
        for option in in_order:
            is_single = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
            if is_single and in_order.count(option) > 1 and not context.resilient_parsing:
                raise click.UsageError(f"{option.opts[-1]} is given more than once, but takes one value")
        return super().parse_args(context, args)


class PipelineCommand(Command):
    """Collects Beam's own options in `beam_args`, and refuses any option that neither we nor Beam know."""

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        text = "A TOML file of options. The command line wins."
        self.params.append(click.Option(["--config"], metavar="FILE", expose_value=False, help=text))

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        outcome.wants_json = "--json" in args
        own_args, beam_args = self._sort_args(context, args)
        given, _, _ = self.make_parser(context).parse_args(list(own_args))
        if isinstance(given.get("config"), str) and not context.resilient_parsing:
            named = {
                name for name, value in given.items() if isinstance(value, str | list | tuple | bool) and value != ()
            }
            named |= {arg.partition("=")[0].removeprefix("--") for arg in beam_args if arg.startswith("--")}
            named.add(f"--to={given.get('to')}")
            flags, arguments = args_from_config(given["config"], context, named)
            own_args, beam_args = self._sort_args(context, flags + args)
            own_args += ["--"] * ("--" not in own_args) + arguments
            outcome.wants_json = "--json" in own_args
        remaining = super().parse_args(context, own_args)
        context.params["beam_args"] = beam_args
        return remaining

    def _sort_args(self, context: click.Context, args: list[str]) -> tuple[list[str], list[str]]:
        """Return our own arguments, and Beam's."""
        options = (param for param in self.get_params(context) if isinstance(param, click.Option))
        ours = {flag: not option.is_flag for option in options for flag in option.opts}
        own_args: list[str] = []
        beam_args: list[str] = []
        rest = list(args)
        while rest and rest[0] != "--":
            flag, equals, _ = rest[0].partition("=")
            known, taken = ours, own_args
            if flag.startswith("--") and flag not in ours:
                from beam_tok.transforms.make_pipeline import beam_flags, runner_options

                known, taken = beam_flags(), beam_args
                if flag not in known:
                    may_have_runner = any(arg.partition("=")[0] in ("--runner", "--config") for arg in args)
                    if not may_have_runner or "-" in flag[2:] or runner_options([flag], ours)[flag]:
                        raise click.NoSuchOption(flag, possibilities=[*ours, *known], ctx=context)
                    known = {flag: bool(rest[1:]) and rest[1].isdecimal()}
                    if not (equals or known[flag]) and rest[1:] and not rest[1].startswith("-"):
                        # Only the job server knows whether this flag takes a value, or is followed by an input.
                        raise click.UsageError(f"write a job server's option as {flag}=VALUE, or put it last")
            length = 2 if known.get(flag) and not equals else 1
            taken += rest[:length]
            del rest[:length]
        return own_args + rest, beam_args
