"""What the benchmarks share: prepared corpora, and the time and memory of a whole process."""

import compileall
import gc
import json
import os
import shutil
import subprocess
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

HERE = Path(__file__).resolve().parent
WORK = Path(os.environ.get("BEAM_TOK_BENCHMARK_WORK", HERE / "work"))
CORPORA = Path(os.environ.get("BEAM_TOK_CORPORA", HERE.parent.parent / "shared/corpora"))
PRETRAINED = Path(os.environ.get("BEAM_TOK_PRETRAINED", WORK / "pretrained"))  # It has a folder for each tokenizer.
OUTPUT = WORK / "output"
BEAM_TOK = [sys.executable, "-m", "beam_tok"]

# pip compiles a package's bytecode when it installs it, but not for an editable install.
compileall.compile_dir(HERE.parent / "beam_tok", quiet=1)

Command = list[str | Path]


class Cost(NamedTuple):
    seconds: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_gb:.2f} GB"


def measure(command: Command, output: Path, environment: dict[str, str] | None = None) -> Cost:
    """Run a command that writes `output` afresh. Raises CalledProcessError if it fails."""
    shutil.rmtree(output, ignore_errors=True)
    output.unlink(missing_ok=True)
    # Every contender starts with its input in the page cache, which may have been emptied while the others ran.
    for folder in (arg for arg in command if isinstance(arg, Path) and arg.is_dir()):
        for path in {path.stat().st_ino: path for path in folder.iterdir() if path.is_file()}.values():
            with path.open("rb", buffering=0) as file:
                while file.read(1 << 20):
                    pass
    os.sync()  # so that no run pays for the last one's writes
    # A child's peak memory starts at its parent's, so a small process stands between.
    with (WORK / "last-run.log").open("wb") as log:
        stopwatch: Command = [sys.executable, "-S", HERE / "stopwatch.py", *command]
        return Cost(*json.loads(subprocess.check_output(stopwatch, stderr=log, env=os.environ | (environment or {}))))


def median(costs: list[Cost]) -> Cost:
    return sorted(costs)[len(costs) // 2]


def unpacked(language: str, copies: int = 1) -> Path:
    """A folder of the corpus as plain JSON Lines, `copies` times over."""
    folder = WORK / f"{language}-x{copies}"
    folder.mkdir(parents=True, exist_ok=True)
    sources = sorted((CORPORA / language).glob("*.jsonl.zst"))
    if not sources:
        sys.exit(f"no *.jsonl.zst in {CORPORA / language}: set BEAM_TOK_CORPORA")
    for source in sources:
        for copy in range(copies):
            if not (target := folder / f"{copy}-{source.stem}").exists():
                with pa.input_stream(str(source)) as stream, target.open("wb") as file:
                    shutil.copyfileobj(stream, file)
    return folder


def texts_in(path: Path) -> list[str]:
    with pa.input_stream(str(path)) as stream:
        return [json.loads(line)["text"] for line in stream.read().splitlines()]


def best_of(runs: int, work: Callable[[], object]) -> float:
    """Seconds, for work within this process."""
    return min(timeit.repeat(work, "gc.enable()", number=1, repeat=runs, globals={"gc": gc}))


def run_sections(*sections: Callable[[], None]) -> None:
    """Run the sections that the command line names, or else all of them."""
    by_name = {section.__name__: section for section in sections}
    for name in sys.argv[1:] or by_name:
        by_name[name]()


def table(*headings: str) -> None:
    print()
    row(*headings)
    row("---", *["--:"] * (len(headings) - 1))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
