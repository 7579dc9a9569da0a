"""Corpora as they are published: tables, JSON documents, Arrow, WET, archives, pipes and dotted paths."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import tarfile
import zipfile

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from input_files import JSONL, PLAIN, RECORDS, TEXTS, read, saved
from jobs import cli, command, error_of, rows_of, write_jsonl

from beam_tok import BeamTokError, Encode, ReadCorpus, WriteTokens, make_pipeline
from beam_tok.corpus.compression import zstd
from beam_tok.corpus.formats import json_document, json_events


def texts_in(path, **options):
    records, rejects, failure = read(path, **options)
    assert (rejects, failure) == ([], "")
    return [record["text"] for record in records]


def failure_of(path, **options):
    return read(path, **options)[2]


def long_window(data):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return packer.compress(data) + packer.flush()  # A stream of unknown size records the whole window.


@pytest.mark.parametrize(("suffix", "pack"), [("xz", lzma.compress), ("zst", long_window), ("bz2", bz2.compress)])
def test_archives_of_several_streams(suffix, pack, tmp_path):
    whole = pack(PLAIN[:100]) + pack(b"") + pack(PLAIN[100:])
    assert texts_in(saved(tmp_path, f"a.txt.{suffix}", whole)) == TEXTS
    assert "cut short" in failure_of(saved(tmp_path, f"b.txt.{suffix}", whole[:-9]))
    assert "damaged" in failure_of(saved(tmp_path, f"c.txt.{suffix}", whole + b"not an archive at all"))


def tarred():
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.txt"))
    return packed.getvalue()


def zipped():
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", PLAIN)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.txt", lzma.compress(PLAIN), "add .xz"),
        ("a.txt.gz", lzma.compress(PLAIN), "compressed with xz"),
        ("a.txt.gz", PLAIN, "not compressed"),
        ("a.tar.gz", gzip.compress(tarred(), mtime=0), "tar archive"),
        ("a.zip", zipped()[:4] + b"rest", "zip archive"),
        ("a.txt", b"version https://git-lfs.example/spec/v1\n", "Git LFS"),
    ],
    ids=range(6),
)
def test_a_file_is_refused_for_its_true_reason(name, data, cause, tmp_path):
    assert cause in failure_of(saved(tmp_path, name, data), format="text")
    if "txt" not in name:
        with pytest.raises(BeamTokError, match=cause):
            read(tmp_path / name)


def table(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue().encode()


@pytest.mark.parametrize("seed", range(30))
def test_a_table_gives_back_what_was_written_or_says_that_it_is_ambiguous(seed, tmp_path):
    rng = random.Random(seed)
    pieces = ["ก", "NA", "007", " ", ",", ";", '"', "가"] + ["\t", "\n", "\r\n"] * (seed % 2)
    rows = [[str(n), "x" + "".join(rng.choices(pieces, k=5)) + "x", "0"] for n in range(20)]
    wanted = [{"id": row[0], "text": row[1]} for row in rows]
    for name, separator in (("a.csv", ","), ("b.csv", ";"), ("c.tsv", "\t"), ("d.csv", "\t")):
        quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        data = rng.choice([b"", b"\xef\xbb\xbf"]) + table(
            [["id", "text", "n"], *rows], delimiter=separator, quoting=quoting
        )
        assert read(saved(tmp_path, name, data)) == (wanted, [], "")


def test_a_script_writes_tsv_with_no_quoting(tmp_path):
    texts = ['"Go', "no quotes", 'he said "go"', 'home"']
    path = saved(tmp_path, "a.tsv", "\n".join(["id\ttext", *(f"{n}\t{text}" for n, text in enumerate(texts))]).encode())
    assert texts_in(path) == texts


@pytest.mark.parametrize(
    ("data", "standard", "none"),
    [(b'1\t"a"\n', ["a"], ['"a"']), (b'1\t"a\n\n2\tb"\n', ["a\n\n2\tb"], ['"a', 'b"'])],
)
def test_ambiguous_quoting_is_the_users_to_settle(data, standard, none, tokenizer_folder, tmp_path):
    path = saved(tmp_path, "a.tsv", b"id\ttext\n" + data)
    assert "line 2" in failure_of(path) and "`quoting`" in failure_of(path)
    for quoting, wanted in (("standard", standard), ("none", none)):
        assert texts_in(path, quoting=quoting) == wanted
        summary = command("encode", path, "-t", tokenizer_folder, "-o", tmp_path / "out", "--quoting", quoting)
        assert summary["dataset"]["last_run"]["written"]["records"] == len(wanted)


def test_no_row_is_joined_cut_or_made_up(tmp_path):
    assert "line 2" in failure_of(saved(tmp_path, "a.tsv", b'id\ttext\n1\t"a\nshort\n2\tb"\n3\tsay "c" d\n'))
    assert texts_in(saved(tmp_path, "b.csv", b'"a\n(b, c)",TEXT,n\nx,y,1,,\n \n')) == ["y"]
    records, rejects, _ = read(saved(tmp_path, "c.csv", b"id,text\n1,one\rhalf\n2,comma,\n3,whole\n"))
    assert (records, len(rejects)) == ([{"id": "3", "text": "whole"}], 3)


def test_bad_rows_of_a_table(tmp_path):
    data = b"id,text\n1,a,b\n2\n3,\xff\nid,text\n,,\n4,ok\n5," + b"x" * 50
    records, rejects, _ = read(saved(tmp_path, "a.csv", data), max_record_size=40)
    assert records == [{"id": "4", "text": "ok"}]
    assert [(reject.position, reject.reason.split()[2]) for reject in rejects] == [
        (2, "3"),
        (3, "1"),
        (4, "UTF-8;"),
        (5, "the"),
        (8, "record"),
    ]
    for broken in (b'1,"a\n2,b\n', b'1,"a\n2,"b"\n'):
        assert "line 2 is broken" in failure_of(saved(tmp_path, "b.csv", b"id,text\n" + broken))
    assert "'id', 'body'" in failure_of(saved(tmp_path, "c.csv", b"id;body\n1;a\n"))


SQUAD = {
    "id": "the file",
    "data": [
        {"paragraphs": [{"qas": [{"q": "?"}], "context": "a"}, {"context": "b", "id": 2.50}], "title": "T"},
        {"title": "U", "paragraphs": []},
        {"title": "V", "paragraphs": [{"context": ["c", "d"], "id": "shared"}]},
    ],
}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("step", [3, 1 << 18])
def test_a_json_document(indent, step, tmp_path, monkeypatch):
    monkeypatch.setattr(json_events, "_STEP", step)
    monkeypatch.setattr(json_document, "_HELD", step)
    path = saved(tmp_path, "a.json", json.dumps(SQUAD, indent=indent).encode())
    ids = [f"{path}:0", "2.5", f"{path}:2", f"{path}:3"]
    assert read(path, text_field="data.paragraphs.context")[0] == [
        {"id": own, "text": text} for own, text in zip(ids, "abcd", strict=True)
    ]
    assert [r["id"] for r in read(path, text_field="data.paragraphs.context", id_field="data.title")[0]] == list("TTVV")
    assert texts_in(path, text_field=["data.title", "data.paragraphs.context"]) == ["T\na\nb", "U", "V\nc\nd"]
    for ascii_only in (True, False):
        data = json.dumps([*RECORDS, {"id": "x", "text": "😀\\ud800"}], indent=indent, ensure_ascii=ascii_only)
        assert texts_in(saved(tmp_path, "b.json", b"\xef\xbb\xbf" + data.encode())) == [*TEXTS, "😀\\ud800"]


def test_bad_records_in_a_json_document(tmp_path):
    data = rb'[{"text":"a\ud800b"}, {"text":1}, {"body":"x"}, null, {"text":"ok"}, "bare", {"text":"\ud800\u0041"}]'
    records, rejects, _ = read(saved(tmp_path, "a.json", data))
    assert [record["text"] for record in records] == ["ok", "bare"]
    assert [reject.position for reject in rejects] == [0, 1, 2, 3, 6] and "'body'" in rejects[2].reason
    assert "not valid UTF-8" in read(saved(tmp_path, "b.json", b'[{"text":"\xff"}]'))[1][0].reason
    for cut in (b'[{"text":"a"},', b'[{"text":"a"}', b'[{"text":"a"}] "b', b'{"text":"a', b'{"text":'):
        assert "broken JSON" in failure_of(saved(tmp_path, "c.json", cut))
    assert "too deeply" in failure_of(saved(tmp_path, "d.json", b"[" * 5000))


def test_a_json_file_may_hold_lines_and_be_split(tmp_path):
    assert read(saved(tmp_path, "a.json", b"broken\n" + JSONL), pieces=4)[0] == RECORDS
    assert read(saved(tmp_path, "b.json", json.dumps(RECORDS).encode()), pieces=4)[0] == RECORDS
    assert "`format` json" in read(saved(tmp_path, "c.jsonl", json.dumps(RECORDS).encode()))[1][0].reason


NESTED = [
    {"a.b": "key", "a": {"b": "path"}, "m": [{"c": "x", "n": 1}, {"c": None, "n": 2}, {"c": "y", "n": None}], "t": "T"},
    {"a.b": "k2", "a": {"b": "p2"}, "m": [{"c": "z", "n": 3}], "t": None},
]


def write_arrow(new_writer):
    def write(path, records):
        rows = pa.Table.from_pylist(records)
        with new_writer(path, rows.schema) as writer:
            writer.write_table(rows, max_chunksize=1)

    return write


WRITERS = {
    "a.jsonl": write_jsonl,
    "a.parquet": lambda path, records: pq.write_table(pa.Table.from_pylist(records), path),
    "file.arrow": write_arrow(pa.ipc.new_file),
    "stream.arrow": write_arrow(pa.ipc.new_stream),
}


@pytest.mark.parametrize("name", WRITERS)
def test_dotted_paths_mean_the_same_in_every_format(name, tokenizer_folder, tmp_path):
    WRITERS[name](path := tmp_path / name, NESTED)
    assert texts_in(path, text_field="a.b") == ["key", "k2"]
    assert texts_in(path, text_field="m.c") == ["x\ny", "z"]
    assert texts_in(path, text_field=["t", "m.c"]) == ["T\nx\ny", "z"]
    encode = ["encode", path, "-t", tokenizer_folder, "-o", tmp_path / "out", "--text-field", "t", "--text-field"]
    with pytest.raises(Exception, match=r"field 'm\.typo'"):
        command(*encode, "m.typo", "--max-reject-rate", 1)
    for new in (1, 0):
        assert len(command(*encode, "m.c", "--id-field", "a.b", "--keep-column", "m.n")["plan"]["new"]) == new
    assert [(row["id"], row["m.n"]) for row in rows_of(tmp_path / "out")] == [("k2", "3"), ("key", "1\n2")]


def test_a_real_key_comes_first_in_a_document_too(tmp_path):
    records = [{"a": {"b": "path"}, "a.b": "key"}, {"a.b": "key", "a": {"b": "path"}}, {"a": {"b": "path"}}]
    assert texts_in(saved(tmp_path, "a.json", json.dumps(records).encode()), text_field="a.b") == ["key", "key", "path"]


def test_unusual_keys_in_a_document(tmp_path):
    flat = saved(tmp_path, "a.json", b'[{"doc.title": "T", "doc.body": "B"}]')
    assert texts_in(flat, text_field=["doc.title", "doc.body"]) == ["T\nB"]
    repeated = saved(tmp_path, "b.json", b'{"a": [{"n": {"m": 1}, "text": "1"}], "a": [{"text": "2"}]}')
    assert texts_in(repeated, text_field="a.text") == ["1", "2"]
    assert "'a.n.m', 'a.text'" in read(repeated)[1][0].reason


def test_an_arrow_stream_that_is_cut_between_batches(tmp_path):
    WRITERS["stream.arrow"](path := tmp_path / "a.arrow", RECORDS)
    assert "cut short" in failure_of(saved(tmp_path, "b.arrow", path.read_bytes()[:-8]))


@pytest.mark.slow
def test_a_folder_that_datasets_saved(tokenizer_folder, tmp_path):
    import datasets

    datasets.Dataset.from_list(RECORDS).save_to_disk(tmp_path / "in/train", num_shards=2)  # The next save leaves these.
    datasets.DatasetDict(train=datasets.Dataset.from_list(RECORDS)).save_to_disk(tmp_path / "in")
    datasets.load_from_disk(tmp_path / "in").map(lambda row: row)
    assert list((tmp_path / "in/train").glob("cache-*"))
    command("encode", tmp_path / "in", "-t", tokenizer_folder, "-o", tmp_path / "out")
    assert sorted(row["id"] for row in rows_of(tmp_path / "out")) == sorted(record["id"] for record in RECORDS)


def wet(body, kind="conversion", length=None):
    headers = f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: u\r\nContent-Length: {length or len(body)}\r\n\r\n"
    return headers.encode() + body + b"\r\n\r\n"


def test_wet(tmp_path):
    pages = [wet(b"about", "warcinfo"), wet("ก\n\nWARC/1.0\n".encode()), wet(b"\xff"), wet(b"last")]
    records, rejects, _ = read(saved(tmp_path, "a.warc.wet.gz", b"".join(map(gzip.compress, pages))), id_field="url")
    assert records == [{"id": "u", "text": "ก\n\nWARC/1.0\n"}, {"id": "u", "text": "last"}] and len(rejects) == 1
    for data in (pages[1][:-9], pages[1] + pages[1][:30], wet(b"longer text", length=3) + pages[1]):
        assert "damaged" in failure_of(saved(tmp_path, "b.wet", data))
    assert "raw pages" in failure_of(saved(tmp_path, "c.wet", wet(b"<html>", "response")))


@pytest.mark.slow
def test_a_pipe_adds_its_rows_once_and_replaces_no_others(tokenizer_folder, tmp_path):
    encode = ["encode", "-", "-t", tokenizer_folder, "-o", tmp_path / "out"]
    assert "--format" in error_of(*encode, input="a\n")
    for text, rows in (("one\ntwo\n", 2), ("one\ntwo\n", 2), ("three\n", 3)):
        cli(*encode, "--format", "text", input=text)
        assert len(rows_of(tmp_path / "out")) == rows
    assert all(row["source"].startswith("pipe:") for row in rows_of(tmp_path / "out"))


def test_a_dotted_column_survives_a_users_steps(tokenizer, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": "a", "meta": {"lang": "th"}}])
    with make_pipeline() as pipeline:
        rows = pipeline | ReadCorpus(path, keep_columns=["meta.lang"]) | beam.Filter(lambda row: row.meta_lang)
        _ = rows | Encode(tokenizer) | "Again" >> beam.Filter(lambda row: row.meta_lang) | WriteTokens(tmp_path / "out")
    with pytest.raises(BeamTokError, match="one name"):
        _ = make_pipeline() | ReadCorpus(path, keep_columns=["meta.lang", "meta_lang"])
    assert [row["meta.lang"] for row in rows_of(tmp_path / "out")] == ["th"]
