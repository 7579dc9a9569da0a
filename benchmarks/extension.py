"""What `train --base` gains on a held-out shard, and its time as a multiple of the time of plain training.

python benchmarks/extension.py [ROW...]     such as "th llama3"
"""

import sys

from harness import BEAM_TOK, OUTPUT, PRETRAINED, WORK, measure, row, table, unpacked

from beam_tok import storage
from beam_tok.report.figures import figures_in

ROWS = [f"{language} {base}" for language in ("th", "ko") for base in ("llama3", "qwen", "mistral")]
ADDED = 16_000


def main() -> None:
    table("text", "base", "characters per token", "tokens that start inside a cluster", "training")
    plain, extended, page = {}, WORK / "extended", WORK / "extended.html"
    for language, name in map(str.split, sys.argv[1:] or ROWS):
        *shards, held_out = sorted(unpacked(language).iterdir())
        if language not in plain:
            plain[language] = measure([*BEAM_TOK, "train", *shards, "-o", OUTPUT], OUTPUT)
        base = PRETRAINED / name
        cost = measure([*BEAM_TOK, "train", *shards, "--base", base, "--add", str(ADDED), "-o", extended], extended)
        measure([*BEAM_TOK, "report", held_out, "-t", base, "-t", extended, "-o", page], OUTPUT)
        both = figures_in(storage.read(str(page)) or b"")
        ratios = (f"{own['characters'] / own['tokens']:.2f}" for own in both)
        inside = (
            f"{sum(s['inside_cluster'] for s in scripts) / sum(s['tokens'] for s in scripts):.1%}"
            for scripts in (own["by_script"].values() for own in both)
        )
        time = f"{cost.seconds / plain[language].seconds:.1f}x ({cost})"
        row(language, name, " to ".join(ratios), " to ".join(inside), time)


if __name__ == "__main__":
    main()
