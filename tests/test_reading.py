import bz2
import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from input_files import JSONL, PLAIN, RECORDS, TEXTS, read, saved, zstd
from jobs import encode_files, write_jsonl

from beam_tok import BeamTokError
from beam_tok.corpus.formats import lines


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
    data = b"a\n\nbb\r\n \n" + b"x" * 500 + b"\nc\n\xff\nlast"
    path = saved(tmp_path, "a.txt", data)
    whole = read(path, max_record_size=300)
    assert [record["text"] for record in whole[0]] == ["a", "bb", "c", "last"]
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
    with pytest.raises(BeamTokError, match="no input has the column 'yaer'"):
        encode_files(tmp_path / "in", tokenizer, tmp_path / "other", keep_columns=("yaer",))
