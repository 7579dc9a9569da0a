"""The commands that run no pipeline."""

import json
import sys
from itertools import pairwise

import beam_tok
from beam_tok import storage
from beam_tok.cli.display import announce_compiling
from beam_tok.cli.terminal import inert, say
from beam_tok.errors import BeamTokError
from beam_tok.tokenizer.tokenizer import Tokenizer


def decode(dataset: str, tokenizer_path: str) -> None:
    from beam_tok.dataset.token_rows import read_token_rows

    tokenizer = _load(tokenizer_path)
    escape = inert if sys.stdout.isatty() else _keep_on_one_line
    for rows in read_token_rows(storage.canonical(dataset), tokenizer.fingerprint):
        ids, edges = rows["token_ids"].values.to_numpy(), rows["token_ids"].offsets.to_pylist()
        for name, (start, end) in zip(rows["id"].to_pylist(), pairwise(edges), strict=True):
            sys.stdout.write(escape(_quoted({"id": name, "text": tokenizer.decode(ids[start:end])})) + "\n")


def tokenize(text: str, tokenizer_path: str) -> None:
    rows = _load(tokenizer_path).tokenize_with_offsets(_typed(text))
    say(f"{'id':>7}  {'offsets':<11}token")
    for token, index, start, end in rows:
        say(f"{index:>7}  {f'{start}-{end}':<11}{_quoted(token)}")


def segment(text: str, unit: str) -> None:
    announce_compiling()
    for piece, start, end in beam_tok.segment(_typed(text), unit):
        say(f"{f'{start}-{end}':<11}{_quoted(piece)}")


def _load(path: str) -> Tokenizer:
    announce_compiling()
    return Tokenizer.load(path)


def _typed(argument: str) -> str:
    """An argument's bytes as UTF-8, whatever the locale."""
    try:
        return argument.encode("utf-8", "surrogateescape").decode()
    except UnicodeError:
        raise BeamTokError("TEXT is not valid UTF-8") from None


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _keep_on_one_line(line: str) -> str:
    """JSON allows these in a string, but many readers of lines split at them."""
    return line.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
