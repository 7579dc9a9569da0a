"""Memory, time and quality as a Thai corpus outgrows memory.

python benchmarks/scaling.py [bounded] [junk] [curve]
"""

import contextlib
import json
import os
import random
import threading
import time
from pathlib import Path

import numpy as np
from harness import BEAM_TOK, WORK, Cost, measure, row, run_sections, table, texts_in, unpacked

from beam_tok import Tokenizer, segment

TOKENIZER, DATASET, TEMP = WORK / "scaling-tokenizer", WORK / "scaling-dataset", WORK / "scaling-temp"
SHARD_SIZE = 50_000_000


def train(inputs: list[Path], *options: str) -> tuple[Cost, Tokenizer]:
    TEMP.mkdir(exist_ok=True)
    cost = measure([*BEAM_TOK, "train", *inputs, "-o", TOKENIZER, *options], TOKENIZER, {"TMPDIR": str(TEMP)})
    return cost, Tokenizer.load(TOKENIZER)


def rounds_of(tokenizer: Tokenizer) -> str:
    rounds = (tokenizer.training or {})["rounds"]
    return ", ".join(f"{one['merges']:,} {'exact' if one['exact'] else 'sampled'}" for one in rounds)


def shared(one: Tokenizer, other: Tokenizer) -> str:
    return f"{len(one.vocab.keys() & other.vocab.keys()) / one.vocab_size:.1%}"


def bounded() -> None:
    *seen, held_out = sorted(unpacked("th").iterdir())
    texts = texts_in(held_out)
    table("`--max-memory`", "whole process", "held-out tokens", "vocabulary shared", "merges by round")
    exact = None
    for memory in ("2G", "512M", "128M", "32M"):
        cost, tokenizer = train(seen, "--max-memory", memory)
        exact = exact or tokenizer
        ours, best = (sum(map(len, own.encode_batch(texts))) for own in (tokenizer, exact))
        row(memory, cost, f"{ours / best - 1:+.3%}", shared(exact, tokenizer), rounds_of(tokenizer))


def junk() -> None:
    """Each of 50,000 rare characters occurs three times."""
    rng, shards = random.Random(0), sorted(unpacked("th").iterdir())
    texts = texts_in(shards[0])
    for code in [*range(0x20000, 0x20000 + 50_000)] * 3:
        text = texts[number := rng.randrange(len(texts))]
        texts[number] = text[: (at := rng.randrange(len(text) + 1))] + chr(code) + text[at:]
    (dirty := WORK / "junk.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    print(f"\nvocabulary shared, with and without junk: {shared(train(shards)[1], train([dirty, *shards[1:]])[1])}")


def recombined(number: int, phrases: list[str]) -> Path:
    """A shard in which each word is the start of one real phrase and the end of another, so that few words repeat."""
    path = WORK / f"recombined/{number:03}.txt"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        rng, size = np.random.default_rng(number), 0
        with path.open("wb") as file:
            while size < SHARD_SIZE:
                picks = (2 * rng.integers(len(phrases) // 2, size=(100, 2))).tolist()
                size += file.write(" ".join(phrases[one] + phrases[other + 1] for one, other in picks).encode() + b"\n")
    return path


def halved_phrases() -> list[str]:
    rng, halves = random.Random(0), []
    for text in texts_in(sorted(unpacked("th").iterdir())[0]):
        for phrase in text.split():
            cut = rng.choice(segment(phrase))[2]
            halves += [phrase[:cut], phrase[cut:]]
    return halves


class TempWatcher(threading.Thread):
    """Locally, the temp files are what a cluster would shuffle or store between steps."""

    peak = 0

    def run(self) -> None:
        while True:
            files = (Path(folder, name) for folder, _, names in os.walk(TEMP) for name in names)
            with contextlib.suppress(FileNotFoundError):
                self.peak = max(self.peak, sum(file.stat().st_size for file in files))
            time.sleep(1)


def curve() -> None:
    phrases, watcher = halved_phrases(), TempWatcher(daemon=True)
    watcher.start()
    table("text", "`train`", "temp files", "merges by round", "`encode`", "Parquet")
    for shards in (8, 20, 40, 80):
        inputs, watcher.peak = [recombined(number, phrases) for number in range(shards)], 0
        cost, tokenizer = train(inputs, "--max-memory", "512M")
        encoding = measure([*BEAM_TOK, "encode", *inputs, "-t", TOKENIZER, "-o", DATASET], DATASET)
        stored = sum(file.stat().st_size for file in DATASET.glob("*.parquet"))
        sizes = [f"{size / 1e9:.2f} GB" for size in (shards * SHARD_SIZE, watcher.peak, stored)]
        row(sizes[0], cost, sizes[1], rounds_of(tokenizer), encoding, sizes[2])


if __name__ == "__main__":
    run_sections(bounded, junk, curve)
