"""`train --phrases 0.25` at 32,000 tokens: its tokens against SentencePiece's, and its times against plain training's.

python benchmarks/phrases.py
"""

import json
import subprocess

from harness import BEAM_TOK, OUTPUT, WORK, measure, row, table, texts_in, unpacked
from side_by_side import WITH_OLD_TOKENIZERS, as_plain_text, install_peers, peer

from beam_tok import Tokenizer

KINDS = {"plain": ["--byte-fallback"], "phrases": ["--byte-fallback", "--phrases", "0.25"]}


def tokens_against_sentencepiece(language: str) -> float:
    """Both train on the first shard, and encode the whole records of the last."""
    first, *_, last = sorted(unpacked(language).iterdir())
    records, text = texts_in(last), as_plain_text(unpacked(language), files=1)
    measure([*BEAM_TOK, "train", first, "-o", OUTPUT, *KINDS["phrases"]], OUTPUT)
    ours = sum(map(len, Tokenizer.load(OUTPUT).encode_batch(records)))
    measure(peer("train_sentencepiece", text, model := WORK / "sentencepiece"), model, WITH_OLD_TOKENIZERS)
    (lines := WORK / "held-out.json").write_text(json.dumps([line for r in records for line in r.split("\n")]))
    line_feeds = sum(record.count("\n") for record in records)  # SentencePiece drops them, so each counts as a token.
    return ours / (int(subprocess.check_output(peer("count_sentencepiece", text, model, lines))) + line_feeds) - 1


def main() -> None:
    install_peers()
    table("text", "tokens against SentencePiece", "training", "encoding")
    for language in ("th", "ko", "en"):
        corpus, training, encoding = unpacked(language), [], []
        for name, options in KINDS.items():
            training.append(measure([*BEAM_TOK, "train", corpus, "-o", WORK / name, *options], WORK / name))
            encoding.append(measure([*BEAM_TOK, "encode", corpus, "-t", WORK / name, "-o", OUTPUT], OUTPUT))
        times = (f"{phrases.seconds / plain.seconds:.1f}x ({phrases})" for plain, phrases in (training, encoding))
        row(language, f"{tokens_against_sentencepiece(language):+.1%}", *times)


if __name__ == "__main__":
    main()
