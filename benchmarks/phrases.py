"""`train --phrases 0.25` at 32,000 tokens: its tokens against SentencePiece's, and its times against plain training's.

python benchmarks/phrases.py
"""

import json
import subprocess

from harness import BEAM_TOK, OUTPUT, WORK, measure, row, table, texts_in, unpacked
from side_by_side import WITH_OLD_TOKENIZERS, as_plain_text, install_peers, peer

from beam_tok import Tokenizer

KINDS = {"plain": ["--byte-fallback"], "phrases": ["--byte-fallback", "--phrases", "0.25"]}


def tokens_against_sentencepiece(language: str) -> list[str]:
    """Both train on the first shard. They encode the whole records of the last, and then social media posts."""
    first, *_, last = sorted(unpacked(language).iterdir())
    text, cells = as_plain_text(unpacked(language), files=1), []
    measure([*BEAM_TOK, "train", first, "-o", OUTPUT, *KINDS["phrases"]], OUTPUT)
    measure(peer("train_sentencepiece", text, model := WORK / "sentencepiece"), model, WITH_OLD_TOKENIZERS)
    mixed = (json.loads(line) for path in unpacked("mixed").iterdir() for line in path.read_bytes().splitlines())
    for records in (texts_in(last), [record["text"] for record in mixed if record["lang"] == f"emoji-{language}"]):
        ours = sum(map(len, Tokenizer.load(OUTPUT).encode_batch(records)))
        (lines := WORK / "held-out.json").write_text(json.dumps([line for r in records for line in r.split("\n")]))
        theirs = int(subprocess.check_output(peer("count_sentencepiece", text, model, lines)))
        theirs += sum(record.count("\n") for record in records)  # SentencePiece has no line feed, so add a token.
        cells.append(f"{ours / theirs - 1:+.1%}" if records else "")
    return cells


def main() -> None:
    install_peers()
    table("text", "tokens against SentencePiece", "the same on social media", "training", "encoding")
    for language in ("th", "ko", "en"):
        corpus, training, encoding = unpacked(language), [], []
        for name, options in KINDS.items():
            training.append(measure([*BEAM_TOK, "train", corpus, "-o", WORK / name, *options], WORK / name))
            encoding.append(measure([*BEAM_TOK, "encode", corpus, "-t", WORK / name, "-o", OUTPUT], OUTPUT))
        times = (f"{phrases.seconds / plain.seconds:.1f}x ({phrases})" for plain, phrases in (training, encoding))
        row(language, *tokens_against_sentencepiece(language), *times)


if __name__ == "__main__":
    main()
