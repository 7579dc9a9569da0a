import base64
import bz2
import gzip
import json
import random

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from input_files import JSONL, RECORDS, read, saved, zstd
from jobs import collect, command, error_of, json_in, rows_of

from beam_tok import BeamTokError, Encode, ReadCorpus
from beam_tok.corpus.formats import lines

BAD = {
    b'{"text": "cut': "broken JSON",
    b'{"text": "a"}{"text": "b"}': "broken JSON",
    b'{"text": "a",}': "broken JSON",
    b'{"text": "a\x01"}': "broken JSON",
    b'{"text": "a\\q"}': "broken JSON",
    b'{"text": "a", "more": [1,}': "broken JSON",
    b'{"text": "\xff"}': "UTF-8",
    b'{"text": "\xed\xa0\x80"}': "UTF-8",
    b'{"text": "\\ud83d alone"}': "surrogate",
    b'{"text": "\\udc00"}': "surrogate",
    b'{"body": "a"}': "no field 'text'",
    b'{"meta": {"text": "a"}}': "no field 'text'",
    b'{"text": null}': "is null",
    b'{"text": 7}': "is a number",
    b'["text"]': "not a JSON object",
    b'{"text": "' + b"x" * 3000 + b'"}': "size limit",
}


@pytest.mark.parametrize("seed", range(5))
def test_every_line_is_a_record_or_a_reject(seed, tmp_path):
    rng = random.Random(seed)
    good = JSONL.splitlines() * 20
    mixed = [line for own in good for line in [own, *rng.choices(list(BAD), k=rng.random() < 0.1)]] + list(BAD)
    data = b"\n".join(mixed)
    records, rejects, failure = read(saved(tmp_path, "a.jsonl", data), rng.choice([1, 3]), max_record_size=2000)
    assert (records, failure) == (RECORDS * 20, "")
    assert [reject.raw.rstrip(b"\n") for reject in rejects] == [line for line in mixed if line in BAD]
    for reject in rejects:
        assert data[reject.position :].startswith(reject.raw) and BAD[reject.raw.rstrip(b"\n")] in reject.reason


def test_rejects_are_stored_and_training_counts_the_same(tmp_path):
    path = saved(tmp_path, "a.jsonl", JSONL * 10 + b'{"text": "\xff"}\n')
    summary = command("run", path, "-o", tmp_path / "out")
    assert summary["training"]["corpus"]["rejects"] == summary["dataset"]["totals"]["rejects"] == 1
    (reject,) = map(json_in, (tmp_path / "out/tokens/_rejected").iterdir())
    assert (reject["source"], reject["position"]) == (str(path), 10 * len(JSONL))
    assert base64.b64decode(reject["raw_base64"]) == b'{"text": "\xff"}\n'
    assert len(rows_of(tmp_path / "out/tokens")) == 10 * len(RECORDS)


def test_the_library_gives_rejects_as_a_second_output(tokenizer, tmp_path):
    path = saved(tmp_path, "a.jsonl", JSONL + b"{\n")
    (reject,) = collect(lambda pipeline: (pipeline | ReadCorpus(path, with_rejects=True))[1])
    assert reject.raw == b"{\n"
    with pytest.raises(BeamTokError, match="max_reject_rate"):
        collect(lambda pipeline: pipeline | ReadCorpus(path))
    own = [{"text": "a"}, {"text": None}]
    assert len(collect(lambda p: (p | beam.Create(own) | Encode(tokenizer, with_rejects=True))[1])) == 1


def parquet_bytes():
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(RECORDS), sink, write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def flipped(data):
    return data[: len(data) // 3] + bytes([data[len(data) // 3] ^ 0x55]) + data[len(data) // 3 + 1 :]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("bad.jsonl", JSONL + b"{\n"),
        ("bad.jsonl.gz", gzip.compress(JSONL)[:-3]),
        ("bad.jsonl.gz", flipped(gzip.compress(JSONL))),
        ("bad.jsonl.gz", b""),
        ("bad.jsonl.zst", zstd(JSONL)[:-3]),
        ("bad.jsonl.bz2", bz2.compress(JSONL)[:-3]),
        ("bad.parquet", parquet_bytes()[:-3]),
        ("bad.parquet", flipped(parquet_bytes())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_fails_by_name_and_the_others_are_kept(name, data, tokenizer_folder, tmp_path):
    (corpus := tmp_path / "in").mkdir()
    saved(corpus, "good.jsonl", JSONL), saved(corpus, name, data)
    for _ in range(2):
        with pytest.raises(BeamTokError, match=name):
            command("encode", corpus, "-t", tokenizer_folder, "-o", tmp_path / "out")
        assert len(rows_of(tmp_path / "out")) == len(RECORDS) and not (tmp_path / "out/_SUCCESS").exists()
    with pytest.raises(BeamTokError, match=name):
        command("train", corpus, "-o", tmp_path / "tokenizer")


def test_bad_parquet_rows_are_rejects(tmp_path):
    pq.write_table(pa.table({"text": [b"a", None, b"\xff", b"x" * 99, b"b"]}), tmp_path / "a.parquet")
    records, rejects, _ = read(tmp_path / "a.parquet", max_record_size=50)
    assert [record["text"] for record in records] == ["a", "b"]
    assert [reject.position for reject in rejects] == [1, 2, 3]


def test_an_endless_line_is_turned_away(monkeypatch, tmp_path):
    monkeypatch.setattr(lines, "_LONGEST_SKIP", 1 << 24)
    *_, failure = read(saved(tmp_path, "a.txt.zst", zstd(b"a" * (1 << 22)) * 10_000), max_record_size="1M")
    assert "size limit" in failure


def test_a_json_array_is_explained(tmp_path):
    path = saved(tmp_path, "a.jsonl", json.dumps(RECORDS, indent=1).encode())
    assert "each line must be one object" in error_of("train", path, "-o", tmp_path / "out")
