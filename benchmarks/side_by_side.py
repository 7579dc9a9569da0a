"""Times beam_tok beside its peers, whole process, and prints a Markdown table.

python benchmarks/side_by_side.py [--runs N] [--slow-peers] [--no-writing] [ROW...]     such as "train th"
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from harness import BEAM_TOK, HERE, OUTPUT, PRETRAINED, WORK, Command, Cost, measure, median, unpacked

ROWS = ["train th", "train ko", "train en", "encode th", "encode ko", "encode en"]
ROWS += [f"encode {language} {model}" for model in ("llama3", "qwen", "mistral") for language in ("th", "ko", "en")]
COPIES = {"th": 1, "ko": 10, "en": 10}
PEERS = ["gigabpe==0.1.0", "gigatoken==0.10.0", "tokenizers==1.0.1", "sentencepiece", "pyarrow"]
OLD_TOKENIZERS = "tokenizers==0.23.3"
PYTHON = WORK / "peers/bin/python"
WITH_OLD_TOKENIZERS = {"PYTHONPATH": str(WORK / "old-tokenizers")}


def install_peers() -> None:
    if not (WORK / "old-tokenizers").exists():
        subprocess.run([sys.executable, "-m", "venv", WORK / "peers"], check=True)
        pip: Command = [PYTHON, "-m", "pip", "install", "--quiet"]
        subprocess.run([*pip, *PEERS], check=True)
        subprocess.run([*pip, "--no-deps", "--target", WORK / "old-tokenizers", OLD_TOKENIZERS], check=True)


def as_plain_text(corpus: Path, files: int | None = None) -> Path:
    folder = WORK / f"{corpus.name}-text-{files or 'all'}"
    folder.mkdir(exist_ok=True)
    for source in sorted(corpus.iterdir())[:files]:
        if not (target := folder / f"{source.stem}.txt").exists():
            with source.open("rb") as lines, target.open("w", encoding="utf-8") as file:
                file.writelines(json.loads(line)["text"] + "\n" for line in lines)
    return folder


def peer(job: str, *args: str | Path) -> Command:
    return [PYTHON, HERE / "peers.py", job, *args]


def trainers(language: str, slow_peers: bool) -> dict[str, Command]:
    corpus = unpacked(language, COPIES[language])
    text = as_plain_text(corpus)
    commands: dict[str, Command] = {
        "beam_tok": [*BEAM_TOK, "train", corpus, "-o", OUTPUT],
        "gigabpe, whitespace": peer("train_gigabpe", text, OUTPUT, "whitespace"),
    }
    if language != "th":  # these cut Thai at every mark, which is an easier job
        commands["gigabpe, byte-level"] = peer("train_gigabpe", text, OUTPUT, "bytelevel")
        commands["gigatoken"] = peer("train_gigatoken", text, OUTPUT)
    elif slow_peers:
        commands["SentencePiece"] = peer("train_sentencepiece", text, OUTPUT)
        commands["tokenizers 0.23"] = peer("train_tokenizers", text, OUTPUT)
    return commands


def both_models(language: str) -> tuple[Path, Path]:
    """Our tokenizer for the corpus, and the peers' of the same size."""
    corpus, ours, theirs = unpacked(language, COPIES[language]), WORK / "ours", WORK / f"{language}-peer.json"
    measure([*BEAM_TOK, "train", corpus, "-o", ours], ours)
    if not theirs.exists():  # from one shard, as that trainer cannot hold all the Thai
        measure(peer("train_tokenizers", as_plain_text(corpus, files=1), theirs), theirs, WITH_OLD_TOKENIZERS)
    return ours, theirs


def encoders(language: str, pretrained: str | None = None) -> dict[str, Command]:
    corpus = unpacked(language, COPIES[language])
    ours, theirs = [PRETRAINED / pretrained / "tokenizer.json"] * 2 if pretrained else both_models(language)
    if pretrained:  # The first load on a machine compiles the tokenizer.
        measure([*BEAM_TOK, "tokenize", "warm", "-t", ours], OUTPUT)
    return {
        "beam_tok": [*BEAM_TOK, "encode", corpus, "-t", ours, "-o", OUTPUT],
        "gigatoken": peer("encode_gigatoken", corpus, OUTPUT, theirs),
        "tokenizers 1.0": peer("encode_tokenizers", corpus, OUTPUT, theirs),
    }


def compare(commands: dict[str, Command], runs: int) -> str:
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    failed = []
    for _ in range(runs):  # in turn, so that a slow minute on the machine falls on all
        for name in list(costs):
            try:
                environment = WITH_OLD_TOKENIZERS if name == "tokenizers 0.23" else None
                costs[name].append(measure(commands[name], OUTPUT, environment))
            except subprocess.CalledProcessError:
                if name == "beam_tok":
                    raise
                failed.append(f"{name}: failed")
                del costs[name]
    ours = median(costs.pop("beam_tok"))
    (best, fastest), *others = sorted((median(cost), name) for name, cost in costs.items())
    rest = "; ".join([*(f"{name}: {cost}" for cost, name in others), *failed])
    return f"{ours} | {fastest}: {best} | **{best.seconds / ours.seconds:.2f}x** | {rest}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--slow-peers", action="store_true", help="also train Thai with SentencePiece and tokenizers")
    parser.add_argument("--no-writing", action="store_true", help="every contender discards its rows")
    args = parser.parse_args()
    install_peers()
    warm_up = WORK / "warm-up"
    measure([*BEAM_TOK, "run", HERE.parent / "pipelines/sample", "-o", warm_up], warm_up)
    print("| job | beam_tok | fastest peer | speed-up | other peers |\n|---|---|---|--:|---|")
    for row in args.rows or ROWS:
        job, language, *model = row.split()
        commands = trainers(language, args.slow_peers) if job == "train" else encoders(language, *model)
        if args.no_writing:
            commands = {name: [own[0], HERE / "without_writing.py", *own[1:]] for name, own in commands.items()}
        label = ", ".join([f"{job} {language}" + (f" x{COPIES[language]}" if COPIES[language] > 1 else ""), *model])
        print(f"| {label} | {compare(commands, args.runs)} |", flush=True)


if __name__ == "__main__":
    main()
