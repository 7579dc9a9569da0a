"""The parsing kernels against Python's own parsers."""

import json
import random

import numpy as np
import pyarrow as pa
from input_files import read, saved

from beam_tok.corpus.batch import Unreadable
from beam_tok.corpus.columns import to_column
from beam_tok.corpus.formats.jsonl import JsonLines
from beam_tok.corpus.formats.lines import Lines
from beam_tok.options import ReadOptions
from beam_tok.text.texts import Texts

CHARS = 'ab "\\/\n\t\x00\x7fé߿ࠀก\ud7ff\uffff😀\U0010ffff'
DAMAGE = [
    *(bytes([byte]) for byte in b'"\\{}[],: \t\r0-+.eEu\x01\x80\xff'),
    b"",
    b"null",
    b"NaN",
    b"\\ud83d",
    b'"text":',
]


def random_value(rng, depth=0):
    kind = rng.randrange(6 if depth < 3 else 4)
    if kind < 2:
        return "".join(rng.choices(CHARS[: rng.choice([2, 99])], k=rng.choice([0, 1, 5, 62, 130])))
    if kind < 4:
        return rng.choice([None, True, False, 0, -7, 10**30, -0.0, 1.5e-9, 2e30])
    items = [random_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    return items if kind == 4 else dict(zip(rng.sample(["text", "id", "é"], 2), items, strict=False))


def random_line(rng):
    record = {name: random_value(rng) for name in ("text", "id", "kept", "other") if rng.random() < 0.9}
    record["text"] = rng.choice([record.get("text"), "plain", CHARS, CHARS * 5])
    items = dict(rng.sample(list(record.items()), len(record)))
    separators = rng.choice([(",", ":"), (" , ", "\t: ")])
    line = json.dumps(items, ensure_ascii=rng.random() < 0.5, separators=separators).encode()
    for _ in range(rng.choice([0, 1, 1, 2])):
        at = rng.randrange(len(line) + 1)
        line = line[:at] + rng.choice(DAMAGE) + line[at + rng.randrange(3) :]
    return line + b"\n"


def test_json_lines_agree_with_the_standard_library():
    rng = random.Random(0)
    raw = [random_line(rng) for _ in range(40_000)]
    parser, texts = JsonLines(ReadOptions(), {"kept": pa.string()}), Texts.from_bytes(raw)
    lines = Lines(texts.data, texts.offsets.view(np.int32), 0)
    records, rejected = [], []
    for line in raw:
        try:
            records.append(parser._parse_one(line))
        except Unreadable:
            rejected.append(line)
    parsed = parser.parse(lines)
    assert [line for _, _, line in parsed.rejects] == rejected and len(rejected) > 10_000
    for name, column in parsed.columns.items():
        assert column == to_column([record.get(name) for record in records], pa.string())
    assert parser._scan(lines).taken.sum() > 0.9 * len(records) > 10_000


def test_utf8_is_checked_as_python_checks_it(tmp_path):
    rng = random.Random(0)
    edges = b"a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff"
    tails = (rng.choice(edges).to_bytes() + bytes(rng.choices(edges[:8], k=rng.randrange(4))) for _ in range(40_000))
    raw = [b"x" * rng.choice([1, 60, 61, 62, 63, 64, 127]) + tail + b"y" * rng.randrange(2) for tail in tails]
    records, rejects, _ = read(saved(tmp_path, "a.txt", b"\n".join(raw)))
    valid = [line for line in raw if line.decode("utf-8", "ignore").encode() == line]
    assert [record["text"].encode() for record in records] == valid and len(rejects) == len(raw) - len(valid) > 10_000
