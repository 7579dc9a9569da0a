"""Times `export` beside `encode`, and text to shuffled tokens beside datatrove.

python benchmarks/export.py [sizes] [datatrove]
"""

import shutil
import subprocess
import sys

from harness import BEAM_TOK, HERE, OUTPUT, PRETRAINED, WORK, Command, measure, row, run_sections, table, unpacked

TOKENS, TOKENIZER = WORK / "tokens", PRETRAINED / "smollm2"
KINDS: list[Command] = [["--to", "megatron"], ["--to", "packed", "--length", "4096"]]


def sizes() -> None:
    table("text", "`encode`", "`export --to megatron`", "`export --to packed`")
    english = unpacked("en", 10)
    shutil.rmtree(larger := WORK / "en-x100", ignore_errors=True)
    larger.mkdir()
    for copy in range(10):
        for path in english.iterdir():
            (larger / f"{copy}-{path.name}").hardlink_to(path)
    for corpus in (unpacked("th"), unpacked("ko", 10), english, larger):
        encode = measure([*BEAM_TOK, "encode", corpus, "-t", TOKENIZER, "--eos", "-o", TOKENS], TOKENS)
        costs = [
            measure([*BEAM_TOK, "export", TOKENS, "--shuffle", "1", *kind, "-o", OUTPUT], OUTPUT) for kind in KINDS
        ]
        row(corpus.name, encode, *(f"{cost.seconds / encode.seconds:.2f}x, {cost.peak_gb:.2f} GB" for cost in costs))
    for folder in (larger, TOKENS, OUTPUT):
        shutil.rmtree(folder)


def datatrove() -> None:
    """It needs another version of `tokenizers` than the other peers, so it has an environment of its own."""
    if not (python := WORK / "datatrove/bin/python").exists():
        subprocess.run([sys.executable, "-m", "venv", WORK / "datatrove"], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", "datatrove[io]", "regex", "tokenizers<1"], check=True
        )
    table("text", "`encode` and `export`", "datatrove", "speed-up")
    for corpus in map(unpacked, ("ko", "en", "th")):
        ours = measure([*BEAM_TOK, "encode", corpus, "-t", TOKENIZER, "--eos", "-o", TOKENS], TOKENS).seconds
        ours += measure([*BEAM_TOK, "export", TOKENS, "--shuffle", "1", *KINDS[0], "-o", OUTPUT], OUTPUT).seconds
        theirs = measure(
            [python, HERE / "peers.py", "shuffle_datatrove", corpus, OUTPUT, TOKENIZER / "tokenizer.json"], OUTPUT
        )
        row(corpus.name, f"{ours:.1f} s", f"{theirs.seconds:.1f} s", f"**{theirs.seconds / ours:.0f}x**")


if __name__ == "__main__":
    run_sections(sizes, datatrove)
