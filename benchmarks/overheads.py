"""What a job costs beyond its text: starting, doing nothing, watching, and wrapping another library.

python benchmarks/overheads.py [start] [workers] [crossover] [watch] [foreign]     watch needs Linux; foreign, the hub
"""

import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from harness import BEAM_TOK, HERE, WORK, Command, measure, median, row, run_sections, table, texts_in, unpacked
from side_by_side import OUTPUT, WITH_OLD_TOKENIZERS, as_plain_text, both_models, install_peers, peer
from wide import lines_of, saved, three_languages

from beam_tok.tokenizer.hub import download

SAMPLE, TOKENIZER, NOTHING = HERE.parent / "pipelines/sample", WORK / "overheads-tokenizer", WORK / "nothing"


def seconds(command: Command, output: Path = OUTPUT, environment: dict[str, str] | None = None) -> float:
    return median([measure(command, output, environment) for _ in range(3)]).seconds


def start() -> None:
    megabyte = saved("megabyte", lambda: lines_of(three_languages()[::107]))
    many = saved("many", lambda: lines_of(three_languages()), 10_000)
    shutil.rmtree(cache := WORK / "empty-cache", ignore_errors=True)
    run: Command = [*BEAM_TOK, "run", megabyte, "-o", OUTPUT]
    measure([*BEAM_TOK, "train", many, "-o", TOKENIZER], TOKENIZER)
    encode: Command = [*BEAM_TOK, "encode", "-t", TOKENIZER, "-o", OUTPUT]
    table("job", "seconds")
    row("`--help`", f"{seconds([*BEAM_TOK, '--help']):.2f}")
    row("`encode` of the sample, with 32,000 tokens", f"{seconds([*encode, SAMPLE]):.1f}")
    row("`train` on the sample", f"{seconds([*BEAM_TOK, 'train', SAMPLE, '-o', OUTPUT]):.1f}")
    row("`run` on 1 MB", f"{seconds(run):.1f}")
    row("the same, first ever, compiling", f"{measure(run, OUTPUT, {'NUMBA_CACHE_DIR': str(cache)}).seconds:.1f}")
    measure([*encode, many], OUTPUT)
    row("`encode` with nothing to do, over 10,000 shards", f"{seconds([*encode, many], NOTHING):.1f}")


PRETENDING = "import os; os.sched_getaffinity = lambda _: range({}); from beam_tok.cli.main import main; main()"


def workers() -> None:
    """The CPU seconds of training, when the command is told that the machine has more cores."""
    corpus = saved("plain", lambda: lines_of(three_languages()))

    def cpu_seconds(cores: int, options: list[str]) -> float:
        before = sum(os.times()[2:4])
        measure([sys.executable, "-c", PRETENDING.format(cores), "train", corpus, "-o", OUTPUT, *options], OUTPUT)
        return sum(os.times()[2:4]) - before

    table("job", "2 workers", "64 workers")
    for options in ([], ["--runner=DirectRunner"]):
        few, many = (min(cpu_seconds(cores, options) for _ in range(3)) for cores in (2, 64))
        row(" ".join(["train", *options]), f"{few:.1f} s", f"{many / few:.1f}x")


def crossover() -> None:
    """Our speed over the fastest peer's, on the start of each corpus."""
    install_peers()
    sizes = (3, 10, 30, 100, 300)
    table("job", *(f"{size} MB" for size in sizes))
    for language in ("th", "ko", "en"):
        ours, theirs = both_models(language)
        shards = sorted(unpacked(language, 1 if language == "th" else 10).iterdir())
        training, encoding = [], []
        for size in sizes:
            corpus = saved(f"{language}-{size}", partial(first_lines, shards, size * 10**6))
            text = as_plain_text(corpus)
            trainers = [peer("train_gigabpe", text, OUTPUT, "whitespace")]
            trainers += [peer("train_gigatoken", text, OUTPUT)] * (language != "th")
            training.append(speed_up([*BEAM_TOK, "train", corpus, "-o", OUTPUT], trainers))
            encoders = [peer(f"encode_{name}", corpus, OUTPUT, theirs) for name in ("gigatoken", "tokenizers")]
            encoding.append(speed_up([*BEAM_TOK, "encode", corpus, "-t", ours, "-o", OUTPUT], encoders))
        row(f"train {language}", *training)
        row(f"encode {language}", *encoding)


def first_lines(shards: list[Path], size: int) -> list[bytes]:
    lines = []
    for line in (line for shard in shards for line in shard.read_bytes().splitlines(keepends=True)):
        if (size := size - len(line)) < 0:
            break
        lines.append(line)
    return lines


def speed_up(ours: Command, others: list[Command]) -> str:
    return f"{min(measure(other, OUTPUT).seconds for other in others) / measure(ours, OUTPUT).seconds:.1f}x"


def watch() -> None:
    measure([*BEAM_TOK, "train", SAMPLE, "-o", TOKENIZER], TOKENIZER)
    for folder in (incoming := WORK / "incoming", OUTPUT):
        shutil.rmtree(folder, ignore_errors=True)
    incoming.mkdir()
    lines = lines_of(texts_in(next(unpacked("ko").iterdir())))
    command: Command = [*BEAM_TOK, "encode", incoming, "-t", TOKENIZER, "-o", OUTPUT, "--watch"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as watcher:

        def status() -> tuple[float, float]:
            """Seconds of processor time so far, and gigabytes in memory."""
            fields = Path(f"/proc/{watcher.pid}/stat").read_text().split()
            ticks = int(fields[13]) + int(fields[14])
            return ticks / os.sysconf("SC_CLK_TCK"), int(fields[23]) * os.sysconf("SC_PAGE_SIZE") / 2**30

        table("arrivals", "memory", "idle, of one core")
        for number in range(1, 1001):
            (incoming / f"{number}.jsonl").write_bytes(lines[number])
            time.sleep(0.1)
            if number in (100, 500, 1000):
                time.sleep(10)
                before = status()[0]
                time.sleep(20)
                row(f"{number:,}", f"{status()[1]:.2f} GB", f"{(status()[0] - before) / 20:.1%}")
        watcher.terminate()


def foreign() -> None:
    install_peers()
    table("tokenizer", "text", "our time over the library's")
    name = "FacebookAI/xlm-roberta-base"  # This is a Unigram model, which our own engine does not run.
    corpus, model = unpacked("ko"), f"{download(name)}/tokenizer.json"
    ours = measure([*BEAM_TOK, "encode", corpus, "-t", model, "-o", OUTPUT], OUTPUT)
    direct = measure(peer("encode_old_tokenizers", corpus, OUTPUT, model), OUTPUT, WITH_OLD_TOKENIZERS)
    row(f"`{name}`", "ko", f"{ours.seconds / direct.seconds:.2f}")


if __name__ == "__main__":
    run_sections(start, workers, crossover, watch, foreign)
