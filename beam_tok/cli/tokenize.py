"""`beam-tok tokenize`."""

import click

import beam_tok
from beam_tok.cli import flags
from beam_tok.cli.commands import Command
from beam_tok.cli.terminal import prepare_kernels, quoted, say, typed_text
from beam_tok.keywords import Specials


@click.command(cls=Command)
@click.argument("text")
@flags.tokenizer
@flags.specials
def tokenize(text: str, tokenizer: str, specials: Specials | None) -> None:
    """Show the tokens, ids and offsets of TEXT."""
    prepare_kernels()
    rows = beam_tok.Tokenizer.load(tokenizer).tokenize_with_offsets(typed_text(text), specials=specials or "text")
    say(f"{'id':>7}  {'offsets':<11}token")
    for token, index, start, end in rows:
        say(f"{index:>7}  {f'{start}-{end}':<11}{quoted(token)}")
