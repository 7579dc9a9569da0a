"""How good the tokens are: on held-out text, against treebanks, and beside other trainers.

python benchmarks/quality.py [models] [analysers] [trainers]
"""

import json
import subprocess
from collections.abc import Iterator
from itertools import accumulate

from harness import BEAM_TOK, CORPORA, WORK, Cost, measure, row, run_sections, table, texts_in, unpacked
from side_by_side import WITH_OLD_TOKENIZERS, as_plain_text, install_peers, peer

from beam_tok import Tokenizer

TOKENIZER = WORK / "quality-tokenizer"
TREEBANKS = {"th": "th_tud-ud-test.conllu", "ko": "ko_gsd-ud-test.conllu"}
ANALYSERS = {"th": "thai", "ko": "korean"}

Sentence = tuple[str, set[int]]  # its text and the boundaries in it


def train(language: str, *options: str, shards: int = -1) -> tuple[Cost, Tokenizer]:
    """Never on the last shard."""
    inputs = sorted(unpacked(language).iterdir())[:shards]
    return measure([*BEAM_TOK, "train", *inputs, "-o", TOKENIZER, *options], TOKENIZER), Tokenizer.load(TOKENIZER)


def held_out(language: str, characters: int = 3_000_000) -> list[str]:
    texts = texts_in(sorted(unpacked(language).iterdir())[-1])
    return [text for text, end in zip(texts, accumulate(map(len, texts)), strict=True) if end <= characters]


def per_token(texts: list[str], tokens: int) -> str:
    return f"{sum(map(len, texts)) / tokens:.3f}"


def models() -> None:
    table("text", "model", "vocabulary", "`<UNK>` rate", "tokens per record", "characters per token")
    for language in ("th", "ko", "en"):
        texts, choices = held_out(language), [f"--model {model}" for model in ("word", "units", "bpe", "ngram")]
        for choice in choices + ["--vocab-size auto"] * (language == "ko"):
            tokenizer = train(language, *choice.split())[1]
            rows = tokenizer.encode_batch(texts)
            tokens, unknown = sum(map(len, rows)), sum(ids.count(0) for ids in rows)
            figures = f"{unknown / tokens:.3%}", f"{tokens / len(rows):,.0f}", per_token(texts, tokens)
            row(language, f"`{choice}`", f"{tokenizer.vocab_size:,}", *figures)


def sentences(language: str) -> Iterator[Sentence]:
    """Korean lemmas list a word's morphemes. A sentence counts only if they all spell their words as written."""
    for block in (CORPORA.parent / "gold" / TREEBANKS[language]).read_text("utf-8").strip().split("\n\n"):
        words = [line.split("\t") for line in block.splitlines() if not line.startswith("#")]
        pieces = []
        for word in words:
            parts = word[2].split("+") if language == "ko" else [word[1]]
            pieces += parts + [" "] * ("SpaceAfter=No" not in word[9])
            if "".join(parts) != word[1]:
                break
        else:
            yield "".join(pieces).rstrip(), set(accumulate(map(len, pieces)))


def boundary_scores(tokenizer: Tokenizer, gold: list[Sentence]) -> list[str]:
    """Precision, recall and F1. Boundaries beside a space or at either end are too easy to count."""
    right = guessed = wanted = 0
    for text, edges in gold:
        inner = {at for at in range(1, len(text)) if " " not in text[at - 1 : at + 1]}
        ours = inner & {end for *_, end in tokenizer.tokenize_with_offsets(text)}
        right, guessed, wanted = right + len(ours & edges), guessed + len(ours), wanted + len(inner & edges)
    return [f"{score:.3f}" for score in (right / guessed, right / wanted, 2 * right / (guessed + wanted))]


def analysers() -> None:
    table("text", "analyser", "precision", "recall", "F1", "characters per token", "training")
    for language, name in ANALYSERS.items():
        gold, texts = list(sentences(language)), held_out(language, 1_000_000)
        choices = {"none": [], "in training": ["--analyser", name]}
        for label, options in (choices | {"in encoding too": ["--analyser", name, "--analyse-on-encode"]}).items():
            cost, tokenizer = train(language, *options, shards=1)
            tokens = sum(map(len, tokenizer.encode_batch(texts)))
            scores = boundary_scores(tokenizer, gold)
            row(f"{language}, {len(gold)} sentences", label, *scores, per_token(texts, tokens), f"{cost.seconds:.0f} s")


def trainers() -> None:
    """On one shard, as `tokenizers` cannot hold all the Thai; line by line, as SentencePiece has no newline."""
    install_peers()
    table("characters per token", "beam_tok", "SentencePiece BPE", "`tokenizers` byte-level BPE")
    for language in ("th", "ko", "en"):
        lines = [line.strip() for text in held_out(language) for line in text.splitlines() if line.strip()]
        (unseen := WORK / "held-out.json").write_text(json.dumps(lines))
        tokens = [sum(map(len, train(language, "--byte-fallback", shards=1)[1].encode_batch(lines)))]
        text = as_plain_text(unpacked(language), files=1)
        for name in ("sentencepiece", "tokenizers"):
            measure(peer(f"train_{name}", text, model := WORK / name), model, WITH_OLD_TOKENIZERS)
            tokens.append(int(subprocess.check_output(peer(f"count_{name}", text, model, unseen))))
        row(language, *(per_token(lines, number) for number in tokens))


if __name__ == "__main__":
    run_sections(models, analysers, trainers)
