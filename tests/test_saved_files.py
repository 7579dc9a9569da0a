"""Files as people really save them."""

import bz2
import codecs
import gzip
import json
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from input_files import JSONL, PLAIN, RECORDS, TEXTS, read, saved, zstd
from jobs import SAMPLE, cli, encode_files, rows_of, train_files

from beam_tok import BeamTokError

HABITS = {
    "BOM": lambda data: codecs.BOM_UTF8 + data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "no final newline": lambda data: data[:-1],
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n \n\r\n"),
}


def texts_in(path, **options):
    records, rejects, failure = read(path, **options)
    assert (rejects, failure) == ([], "")
    return [record["text"] for record in records]


@pytest.mark.parametrize("habit", HABITS)
def test_habits_of_editors(habit, tmp_path):
    assert read(saved(tmp_path, "a.jsonl", HABITS[habit](JSONL))) == (RECORDS, [], "")
    assert texts_in(saved(tmp_path, "a.txt", HABITS[habit](PLAIN))) == TEXTS


@pytest.mark.parametrize(
    ("name", "pack"), [("A.JSON.GZ", gzip.compress), ("a.ndjson.zst", zstd), ("a.Jsonl.bz2", bz2.compress)]
)
def test_names_and_archives_of_several_members(name, pack, tmp_path):
    assert read(saved(tmp_path, name, pack(JSONL[:1000]) + pack(JSONL[1000:]))) == (RECORDS, [], "")


def test_escapes_numeric_ids_and_unused_fields_of_any_type(tmp_path):
    others = [1, "x", None, [1, {"text": "no"}], {"id": "no"}, 1e400, True, "\udc00"]
    records = ({"other": others[n % 8], "text": text, "id": n} for n, text in enumerate(TEXTS))
    assert read(saved(tmp_path, "a.jsonl", "\n".join(map(json.dumps, records)).encode())) == (RECORDS, [], "")


@pytest.mark.parametrize("kind", [pa.large_string(), pa.dictionary(pa.int32(), pa.string())])
def test_parquet_string_types(kind, tmp_path):
    pq.write_table(pa.table({"id": range(len(TEXTS)), "text": pa.array(TEXTS, kind)}), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == (RECORDS, [], "")


def test_only_line_feeds_and_carriage_returns_end_a_record(tmp_path):
    text = "a\u2028b\x85c\x0cd"
    assert texts_in(saved(tmp_path, "a.txt", text.encode() + b"\re\n")) == [text, "e"]
    assert texts_in(saved(tmp_path, "a.jsonl", json.dumps({"text": text}, ensure_ascii=False).encode())) == [text]
    for number in (3, -1):
        assert texts_in(saved(tmp_path, "mac.txt", PLAIN.replace(b"\n", b"\r", number))) == TEXTS
    assert "carriage return alone" in read(saved(tmp_path, "mac.jsonl", JSONL.replace(b"\n", b"\r")))[2]


def test_archives_with_empty_streams_or_padding(tmp_path):
    streams = [bz2.compress(part) for part in (PLAIN[:99], b"", PLAIN[99:])]
    assert texts_in(saved(tmp_path, "a.txt.bz2", b"".join(streams))) == TEXTS
    assert texts_in(saved(tmp_path, "a.txt.gz", gzip.compress(PLAIN) + bytes(1_000_000))) == TEXTS
    assert "damaged" in read(saved(tmp_path, "b.txt.bz2", streams[0] + b"X" + streams[2][1:]))[2]


def test_nfd_text_gives_the_same_tokenizer_and_ids(tokenizer, tmp_path):
    paths = (
        saved(tmp_path, "a.txt", PLAIN),
        saved(tmp_path, "b.txt", unicodedata.normalize("NFD", PLAIN.decode()).encode()),
    )
    assert train_files(paths[0]).fingerprint == train_files(paths[1]).fingerprint
    first, second = (sorted(r["token_ids"] for r in encode_files(p, tokenizer, p.with_suffix(""))) for p in paths)
    assert first == second


@pytest.mark.parametrize(
    ("name", "encoding"), [("th", "cp874"), ("ko", "cp949"), ("th", "utf-16"), ("th", "utf-16-le")]
)
def test_other_encodings(name, encoding, tmp_path):
    texts = (SAMPLE / f"{name}.txt").read_text("utf-8").encode(encoding, "ignore").decode(encoding).splitlines()
    path = saved(tmp_path, "a.txt", "\r\n".join(texts).encode(encoding))
    assert texts_in(path, encoding=encoding) == texts
    with pytest.raises(BeamTokError, match="`encoding`"):
        train_files(path)


def test_paragraphs_and_whole_files(tmp_path):
    path = saved(tmp_path, "a.txt", b"\xef\xbb\xbfone\r\ntwo\r\n \r\n\r\nthree\r\n")
    assert texts_in(path, record="paragraph") == ["one\ntwo", "three"]
    assert texts_in(path, record="file") == ["one\ntwo\n \n\nthree"]


def test_awkward_paths_in_an_ascii_locale(tmp_path):
    (folder := tmp_path / "ข่าว [2026] a*b").mkdir()
    saved(folder, "ไทย (1).txt", PLAIN), saved(folder, ".hidden.txt", b"no"), saved(folder, "_SUCCESS", b"no")
    cli("run", folder, "-o", folder / "ผล", env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    assert [row["source"] for row in rows_of(folder / "ผล/tokens")] == [f"{folder}/ไทย (1).txt"] * len(TEXTS)
    assert "nothing to encode" in cli("run", folder, "-o", folder / "ผล").stdout


def test_numbers_and_booleans_keep_their_spelling(tokenizer, tmp_path):
    lines = b'{"id": 2301.10, "text": "a", "k": [1.5]}\n{"id": 2301.1, "text": "b", "k": [true]}\n'
    rows = encode_files(saved(tmp_path, "a.jsonl", lines), tokenizer, tmp_path / "out", keep_columns="k")
    assert [(row["id"], row["k"]) for row in rows] == [("2301.1", "[true]"), ("2301.10", "[1.5]")]


def test_utf_16_with_no_mark_is_not_read_as_nonsense(tmp_path):
    with pytest.raises(BeamTokError, match="`encoding` utf-16-le"):
        train_files(saved(tmp_path, "a.txt", "Привет, мир\n".encode("utf-16-le")))


def test_a_parquet_id_that_is_not_text_fails_its_file(tmp_path):
    pq.write_table(pa.table({"id": pa.array([b"\xff"]).view(pa.string()), "text": ["a"]}), tmp_path / "a.parquet")
    with pytest.raises(BeamTokError, match="damaged"):
        train_files(tmp_path / "a.parquet")
