"""`beam-tok decode`."""

import sys
from itertools import pairwise

import click

import beam_tok
from beam_tok import storage
from beam_tok.cli import flags
from beam_tok.cli.commands import Command
from beam_tok.cli.terminal import inert, prepare_kernels, quoted


@click.command(cls=Command)
@click.argument("dataset")
@flags.tokenizer
@click.option("--keep-special", is_flag=True, help="Show special tokens too, such as a chat template's.")
def decode(dataset: str, tokenizer: str, keep_special: bool) -> None:
    """Print a dataset's records as JSON Lines of id and text."""
    from beam_tok.dataset.token_rows import read_token_rows

    prepare_kernels()
    loaded, escape = beam_tok.Tokenizer.load(tokenizer), inert if sys.stdout.isatty() else _keep_on_one_line
    for rows in read_token_rows(storage.canonical(dataset), loaded.fingerprint):
        ids, edges = rows["token_ids"].values.to_numpy(), rows["token_ids"].offsets.to_pylist()
        for name, (start, end) in zip(rows["id"].to_pylist(), pairwise(edges), strict=True):
            text = loaded.decode(ids[start:end], keep_special=keep_special)
            sys.stdout.write(escape(quoted({"id": name, "text": text})) + "\n")


def _keep_on_one_line(line: str) -> str:
    """JSON allows these characters in a string, but many programs take them for the end of a line."""
    return line.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
