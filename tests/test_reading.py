import bz2
import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from input_files import JSONL, PLAIN, RECORDS, TEXTS, read, saved, zstd
from jobs import encode_files, write_jsonl

from beam_tok import BeamTokError
from beam_tok.corpus.formats import lines
from beam_tok.corpus.reading import read_slice
from beam_tok.corpus.shards import Slice, find_shards
from beam_tok.options import ReadOptions


@pytest.mark.parametrize(
    ("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".zst", zstd), (".bz2", bz2.compress)]
)
def test_formats_and_compressions(suffix, pack, tmp_path):
    assert read(saved(tmp_path, f"a.jsonl{suffix}", pack(JSONL))) == (RECORDS, [], "")
    path = saved(tmp_path, f"a.txt{suffix}", pack(PLAIN))
    expected = [{"id": f"{path}:{PLAIN.index(text.encode())}", "text": text} for text in TEXTS]
    assert read(path) == (expected, [], "")


@pytest.mark.parametrize("block", [7, 100, 1 << 20])
def test_records_do_not_depend_on_the_slicing(block, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BATCH_SIZE", block)
    data = b"a\n\nbb\r\n \n" + b"x" * 500 + b"\nc\n\xff\nd\re\r\r\r\nlast"
    path = saved(tmp_path, "a.txt", data)
    whole = read(path, max_record_size=300)
    assert [record["text"] for record in whole[0]] == ["a", "bb", "c", "d", "e", "last"]
    assert [reject.position for reject in whole[1]] == [9, 512]
    for pieces in (2, 3, 7, 50, len(data)):
        records, rejects, failure = read(path, pieces, max_record_size=300)
        assert (records, [reject[:3] for reject in rejects], failure) == (
            whole[0],
            [r[:3] for r in whole[1]],
            "",
        )


@pytest.mark.parametrize("rows_per_group", [1, 5, 1000])
def test_parquet_rows_do_not_depend_on_the_slicing(rows_per_group, tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"body": TEXTS}), path, row_group_size=rows_per_group)
    expected = [{"id": f"{path}:{row}", "text": text} for row, text in enumerate(TEXTS)]
    for pieces in (1, 2, 6, 64):
        assert read(path, pieces, text_field="body") == (expected, [], "")


def test_large_files_are_split_across_workers(tokenizer, tmp_path):
    repeats = 3_000_000 // len(PLAIN)
    saved(tmp_path, "a.txt", PLAIN * repeats)
    pq.write_table(pa.table({"text": TEXTS * repeats}), tmp_path / "b.parquet", compression=None, use_dictionary=False)
    rows = encode_files([tmp_path / "a.txt", tmp_path / "b.parquet"], tokenizer, tmp_path / "out")
    assert len(list((tmp_path / "out").glob("*.parquet"))) == 4
    assert len({row["id"] for row in rows}) == len(rows) == 2 * repeats * len(TEXTS)


def test_kept_columns_get_one_type_across_files(tokenizer, tmp_path):
    write_jsonl(
        tmp_path / "in/a.jsonl",
        [
            {"id": 1, "text": "a", "year": 1999, "score": 1, "meta": {"b": 1}, "odd": "x"},
            {"id": 2, "text": "b", "year": None, "score": 2, "meta": {"a": ["x"]}, "odd": [1]},
        ],
    )
    write_jsonl(tmp_path / "in/b.jsonl", [{"id": 3, "text": "c", "score": 0.5, "odd": 7}])
    pq.write_table(pa.table({"id": [4], "text": ["d"], "year": pa.array([2], pa.int16())}), tmp_path / "in/c.parquet")
    kept = ("year", "score", "meta", "odd", "text")
    rows = encode_files(tmp_path / "in", tokenizer, tmp_path / "out", keep_columns=kept)
    assert [tuple(row[name] for name in ("id", *kept)) for row in rows] == [
        ("1", 1999, 1.0, {"a": None, "b": 1}, "x", "a"),
        ("2", None, 2.0, {"a": ["x"], "b": None}, "[1]", "b"),
        ("3", None, 0.5, None, "7", "c"),
        ("4", 2, None, None, None, "d"),
    ]
    with pytest.raises(BeamTokError, match="has the column 'yaer'"):
        encode_files(tmp_path / "in", tokenizer, tmp_path / "other", keep_columns=("yaer",))


def largest_batch(path):
    """The most bytes that Arrow holds at any time while the file is read, and the number of records."""
    (shard,) = find_shards([str(path)], ReadOptions()).shards
    before, most, records = pa.total_allocated_bytes(), 0, 0
    for batch in read_slice(Slice(shard, 0, 1), ReadOptions(), {}):
        most, records = max(most, pa.total_allocated_bytes() - before), records + len(batch)
    return most, records


def test_short_lines_under_a_long_path_make_small_batches(tmp_path):
    (folder := tmp_path / ("a" * 200) / ("b" * 200)).mkdir(parents=True)
    most, records = largest_batch(saved(folder, "a.txt", b"ab\n" * 1_000_000))
    assert records == 1_000_000 and most < 60e6


@pytest.mark.parametrize("encoding", [None, "DELTA_BYTE_ARRAY"])
def test_a_parquet_file_that_repeats_one_long_text_makes_small_batches(encoding, tmp_path):
    texts = pa.DictionaryArray.from_arrays([None] * 100 + [0] * 2000, ["long " * 60_000])
    settings = {"use_dictionary": False, "column_encoding": encoding} if encoding else {}
    table = pa.table({"text": texts.cast(pa.string()) if encoding else texts})
    pq.write_table(table, tmp_path / "a.parquet", store_schema=False, **settings)
    del table
    most, records = largest_batch(tmp_path / "a.parquet")
    assert records == 2000 and most < 300e6


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    "files",
    [
        [[{f"key{n}": n} for n in range(30_000)]],
        [[{f"key{file}-{n}": n} for n in range(200)] for file in range(2)],
        [[nested(120), None]],
        [[2**53 + 1], [0.5]],
        [[{"a": [2**53 + 1]}], [{"a": [0.5]}]],
    ],
    ids=["new keys", "new keys by file", "deep", "long integer", "nested long integer"],
)
def test_irregular_kept_values_become_json_text(files, tokenizer, tmp_path):
    for number, values in enumerate(files):
        write_jsonl(
            tmp_path / f"in/{number}.jsonl", ({"id": f"{n:05}", "text": "a", "k": v} for n, v in enumerate(values))
        )
    rows = encode_files(tmp_path / "in", tokenizer, tmp_path / "out", keep_columns="k")
    assert [json.loads(row["k"] or "null") for row in rows] == [value for values in files for value in values]


def test_a_wrong_text_field_fails_before_the_end_of_the_file(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"body": "a" * 200}] * 150_000)
    for pieces in (1, 4):
        _, rejects, failure = read(path, pieces)
        assert "none of its first" in failure and "fields found: 'body'" in failure and len(rejects) < 30_000


def test_ids_may_begin_late_in_a_file(tokenizer, tmp_path):
    records = [{"text": "a", "pad": " " * 3000}] * 1000 + [{"text": "b", "url": "u"}]
    rows = encode_files(write_jsonl(tmp_path / "a.jsonl", records), tokenizer, tmp_path / "out", id_field="url")
    assert len(rows) == 1001 and rows[-1]["id"] == "u"
