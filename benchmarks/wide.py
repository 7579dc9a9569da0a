"""Times the commands on inputs of other shapes, each as a ratio to ordinary JSON Lines of the same text.

python benchmarks/wide.py [shapes] [formats] [languages] [commands]
"""

import csv
import io
import json
import lzma
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
from harness import (
    BEAM_TOK,
    CORPORA,
    PRETRAINED,
    WORK,
    Command,
    Cost,
    measure,
    row,
    run_sections,
    table,
    texts_in,
    unpacked,
)
from library import peer_library, time_first_batch
from side_by_side import OUTPUT, WITH_OLD_TOKENIZERS, as_plain_text, install_peers, peer

from beam_tok import Tokenizer

FOLDER, TOKENIZER = WORK / "wide", WORK / "wide-tokenizer"


def lines_of(texts: Iterable[str], *, escaped: bool = False) -> list[bytes]:
    return [json.dumps({"text": text}, ensure_ascii=escaped).encode() + b"\n" for text in texts]


def saved(name: str, make_lines: Callable[[], list[bytes]], files: int = 4, ending: str = "jsonl") -> Path:
    if not (folder := FOLDER / name).exists():
        lines = make_lines()
        folder.mkdir(parents=True)
        for number in range(files):
            with pa.output_stream(str(folder / f"{number}.{ending}"), buffer_size=1 << 20) as file:
                file.writelines(lines[number::files])
    return folder


def as_parquet(corpus: Path) -> Path:
    (folder := FOLDER / "parquet").mkdir(exist_ok=True)
    for source in corpus.iterdir():
        pq.write_table(pyarrow.json.read_json(source), folder / f"{source.stem}.parquet")
    return folder


def run(*args: str | Path, output: Path = OUTPUT) -> Cost:
    return measure([*BEAM_TOK, *args, "-o", output], output)


def three_languages() -> list[str]:
    return [text for name in ("th", "ko", "en") for text in texts_in(CORPORA / name / "part-02.jsonl.zst")]


def shapes() -> None:
    texts = three_languages()
    whole = "\n".join(texts)
    plain = saved("plain", lambda: lines_of(texts))

    def with_rejects() -> list[bytes]:
        return [b"{broken\n" * (number % 101 == 0) + line for number, line in enumerate(lines_of(texts))]

    corpora: dict[str, Command] = {
        "ordinary": [plain],
        "40-byte records": [saved("tiny", lambda: lines_of(whole[at : at + 25] for at in range(0, len(whole), 25)))],
        "50 MB records": [saved("huge", lambda: lines_of("\n".join(texts[half::2]) for half in (0, 1)), 2)],
        "10,000 files": [saved("many", lambda: lines_of(texts), 10_000)],
        "one gzip file": [saved("gzip", lambda: lines_of(texts), 1, "jsonl.gz")],
        "Parquet": [as_parquet(plain)],
        "plain text, by line": [as_plain_text(plain)],
        "NFD": [saved("nfd", lambda: lines_of(unicodedata.normalize("NFD", text) for text in texts))],
        "`\\u` escapes": [saved("escaped", lambda: lines_of(texts, escaped=True))],
        "1% rejects": [saved("rejects", with_rejects), "--max-reject-rate", "0.02"],
    }
    table(f"{len(whole.encode()) / 1e6:.0f} MB as", "`train`", "`encode`")
    base: list[Cost] = []
    for name, corpus in corpora.items():
        costs = [run("train", *corpus, output=TOKENIZER), run("encode", *corpus, "-t", TOKENIZER)]
        base = base or costs
        row(name, *map(against, costs, base, strict=True))
    for size in ("128000", "256000"):
        costs = [run("train", plain, "--vocab-size", size, output=TOKENIZER), run("encode", plain, "-t", TOKENIZER)]
        row(f"a vocabulary of {int(size):,}", *map(against, costs, base, strict=True))

    large = saved("large-gzip", lambda: lines_of(texts) * 19, 1, "jsonl.gz")
    costs = [run("train", large, output=TOKENIZER), run("encode", large, "-t", TOKENIZER)]
    row("one gzip file, 19 times the text", *map(against, costs, base, strict=True))


def as_table(texts: list[str], separator: str) -> bytes:
    csv.writer(written := io.StringIO(), delimiter=separator).writerows([["id", "text"], *enumerate(texts)])
    return written.getvalue().encode()


def as_arrow(texts: list[str]) -> bytes:
    with pa.ipc.new_stream(written := io.BytesIO(), pa.schema({"text": pa.string()})) as stream:
        stream.write_table(pa.table({"text": texts}), 1000)
    return written.getvalue()


def as_wet(texts: list[str]) -> bytes:
    page = b"WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: %d\r\n\r\n%s\r\n\r\n"
    return b"".join(page % (len(body), body) for body in map(str.encode, texts))


def as_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode() + b"\n"


def formats() -> None:
    """The same text in four files of each format, and ten times that text in one file."""
    texts = three_languages()
    kinds: dict[str, tuple[str, Callable[[list[str]], bytes], str]] = {
        "JSON Lines": ("jsonl", lambda some: b"".join(lines_of(some)), "text"),
        "the same, xz": ("jsonl.xz", lambda some: lzma.compress(b"".join(lines_of(some)), preset=0), "text"),
        "the same, nested": ("jsonl", lambda some: b"".join(as_json({"a": {"text": own}}) for own in some), "a.text"),
        "CSV": ("csv", lambda some: as_table(some, ","), "text"),
        "TSV": ("tsv", lambda some: as_table(some, "\t"), "text"),
        "one JSON document": ("json", lambda some: as_json({"a": [{"text": own} for own in some]}), "a.text"),
        "Arrow": ("arrow", as_arrow, "text"),
        "WET": ("wet", as_wet, "text"),
    }
    table("format", "`train`", "`encode`", "`encode`, 1 GB in one file")
    base: list[Cost] = []
    for number, (name, (ending, to_bytes, field)) in enumerate(kinds.items()):
        if not (small := FOLDER / f"format-{number}").exists():
            small.mkdir(parents=True)
            for share in range(4):
                (small / f"{share}.{ending}").write_bytes(to_bytes(texts[share::4]))
        (large := FOLDER / f"large.{ending}").write_bytes(
            to_bytes(texts) * 10 if "xz" in ending else to_bytes(texts * 10)
        )
        costs = [run("train", small, "--text-field", field, output=TOKENIZER)]
        costs += [run("encode", corpus, "--text-field", field, "-t", TOKENIZER) for corpus in (small, large)]
        large.unlink()
        base = base or costs
        row(name, *map(against, costs, base, strict=True))


def against(cost: Cost, base: Cost) -> str:
    return str(cost) if cost is base else f"{cost.seconds / base.seconds:.1f}x, {cost.peak_gb:.2f} GB"


def languages() -> None:
    """Each has a megabyte or two, too little to time a process on, so this times `encode_batch` on a cold cache."""
    install_peers()
    corpus, theirs = unpacked("mixed"), WORK / "mixed-peer.json"
    run("train", corpus, output=TOKENIZER)
    measure(peer("train_tokenizers", as_plain_text(corpus), theirs), theirs, WITH_OLD_TOKENIZERS)
    texts = defaultdict(list)
    for record in (json.loads(line) for file in corpus.iterdir() for line in file.read_bytes().splitlines()):
        texts[record["lang"]].append(record["text"])
    speed_ups = {
        name: time_first_batch(lambda: peer_library().from_file(str(theirs)).compile(), own)
        / time_first_batch(lambda: Tokenizer.load(TOKENIZER), own)
        for name, own in sorted(texts.items())
    }
    table(*speed_ups)
    row(*(f"{ratio:.1f}x" for ratio in speed_ups.values()))


def commands() -> None:
    plain = saved("plain", lambda: lines_of(three_languages()))
    base = [run("train", plain, output=TOKENIZER), run("encode", plain, "-t", TOKENIZER)]
    table("job", "against `train`", "against `encode`")
    row("`train`, `encode`", *base)
    row(
        "`count`, `report`",
        *map(against, [run("count", plain), run("report", plain, "-t", TOKENIZER)], base, strict=True),
    )
    choices = ["--model units", "--model word", "--model ngram", "--byte-fallback", "--byte-level", "--phrases 0.25"]
    choices.append(f"--base {PRETRAINED / 'llama3'} --add 16000")
    for choice in [*choices, *(f"--analyser {name} --sample 0.1" for name in ("thai", "korean"))]:
        costs = [run("train", plain, *choice.split(), output=TOKENIZER), run("encode", plain, "-t", TOKENIZER)]
        row(f"`{choice.replace(f'{PRETRAINED}/', '')}`", *map(against, costs, base, strict=True))
    parse: Command = [plain, "--specials", "parse"]
    costs = [run("train", *parse, output=TOKENIZER), run("encode", *parse, "-t", TOKENIZER)]
    row("`--specials parse`", *map(against, costs, base, strict=True))
    row("`verify`", "", against(measure([*BEAM_TOK, "verify", OUTPUT], WORK / "nothing"), base[1]))
    beam = "--runner=DirectRunner"
    costs = [run("train", plain, beam, output=TOKENIZER), run("encode", plain, "-t", TOKENIZER, beam)]
    row(f"`{beam}`", *map(against, costs, base, strict=True))


if __name__ == "__main__":
    run_sections(shapes, formats, languages, commands)
