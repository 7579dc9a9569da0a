"""`beam-tok segment`."""

import click

import beam_tok
from beam_tok.cli import flags
from beam_tok.cli.commands import Command
from beam_tok.cli.terminal import prepare_kernels, quoted, say, typed_text


@click.command(cls=Command)
@click.argument("text")
@flags.unit("What to split into.")
def segment(text: str, unit: str | None) -> None:
    """Show the characters, graphemes or clusters of TEXT, with offsets."""
    prepare_kernels()
    for piece, start, end in beam_tok.segment(typed_text(text), unit or "cluster"):
        say(f"{f'{start}-{end}':<11}{quoted(piece)}")
