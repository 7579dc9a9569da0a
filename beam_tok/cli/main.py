"""The `beam-tok` command. Each subcommand imports what it needs only when it runs, so that `--help` is instant."""

import click

from beam_tok import __version__
from beam_tok.cli.count import count
from beam_tok.cli.decode import decode
from beam_tok.cli.encode import encode
from beam_tok.cli.export import export
from beam_tok.cli.process import run_as_process
from beam_tok.cli.report import report
from beam_tok.cli.run import run
from beam_tok.cli.segment import segment
from beam_tok.cli.tokenize import tokenize
from beam_tok.cli.train import train
from beam_tok.cli.verify import verify


@click.group(
    commands=[run, train, count, encode, export, verify, report, decode, tokenize, segment],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="beam-tok")
def cli() -> None:
    """Train a BPE tokenizer on Apache Beam, and encode text to Parquet.

    An INPUT is a file, folder or glob of text, JSON, CSV, Parquet, Arrow or WET, on any file system
    that Beam knows, or - for standard input. Beam's own options, such as --runner, pass through.
    """


def main() -> None:
    run_as_process(cli)
