import json
import os
import pty
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from jobs import BEAM_TOK, SAMPLE, cli, error_of, rows_of, sample_texts, write_jsonl

from beam_tok import Tokenizer


def test_run_then_decode(tmp_path):
    result = cli("run", SAMPLE, "-o", tmp_path, "--eos")
    rows = rows_of(tmp_path / "tokens")
    tokens = sum(row["token_count"] for row in rows)
    for expected in (
        f"{len(rows)} records, {tokens:,} tokens",
        "characters per token",
        "<UNK> rate",
        "for clusters",
    ):
        assert expected in result.stdout
    assert [line for line in result.stderr.splitlines() if "compiling" not in line] == []
    assert all(row["token_ids"][-1] == 2 and row["token_count"] == len(row["token_ids"]) for row in rows)
    assert all(path.suffix == ".parquet" or path.name[0] == "_" for path in (tmp_path / "tokens").iterdir())
    assert pq.read_table(tmp_path / "tokens").schema.field("token_ids").type == pa.list_(pa.int32())

    lines = cli("decode", tmp_path / "tokens", "-t", tmp_path / "tokenizer").stdout.splitlines()
    decoded = {record["id"]: record["text"] for record in map(json.loads, lines)}
    assert sorted(decoded.values()) == sorted(sample_texts())
    assert decoded["en-7"].startswith("My brother")


def test_train_then_encode_with_named_fields(tmp_path):
    corpus = write_jsonl(tmp_path / "in.jsonl", [{"url": "u", "body": "low low", "lang": "en"}])
    cli("train", corpus, "-o", tmp_path / "t", "--text-field", "body", "--merges", 2, "--special-token", "[X]")
    later = write_jsonl(tmp_path / "later.jsonl", [{"url": "v", "body": "lowz", "lang": "en"}])
    fields = ["--text-field", "body", "--id-field", "url", "--keep-column", "lang"]
    cli("encode", later, "-t", tmp_path / "t", "-o", tmp_path / "d", *fields)
    low = Tokenizer.load(tmp_path / "t").vocab["low"]
    counts = {"token_count": 2, "unk_count": 1, "fallback_count": 0, "char_count": 4}
    assert rows_of(tmp_path / "d") == [{"id": "v", "token_ids": [low, 0], **counts, "source": str(later), "lang": "en"}]


def test_tokenize_and_segment_show_text_as_text(tokenizer, tokenizer_folder):
    lines = cli("tokenize", " rain", "-t", tokenizer_folder).stdout.splitlines()
    assert lines[1].split(maxsplit=2) == [str(tokenizer.vocab[" rain"]), "0-5", '" rain"']
    shown = cli("segment", "วา\x1b\x9b", "--unit", "cluster", env={"LC_ALL": "C", "PYTHONUTF8": "0"}).stdout
    assert shown.split() == ["0-2", '"วา"', "2-3", '"\\u001b"', "3-4", '"\\u009b"']


def test_help_imports_nothing_heavy():
    result = subprocess.run([sys.executable, "-X", "importtime", *BEAM_TOK[1:], "run", "--help"], capture_output=True)
    assert b"--vocab-size" in result.stdout
    assert b"click" in result.stderr
    assert not any(module in result.stderr for module in (b"numpy", b"numba", b"apache_beam", b"pyarrow"))


def test_a_terminal_shows_progress(tmp_path):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*BEAM_TOK, "run", SAMPLE, "-o", tmp_path], stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as screen, pytest.raises(OSError):
        while True:
            shown += screen.read(4096)
    assert process.wait() == 0
    assert shown.index(b"counting") < shown.index(b"merging") < shown.index(b"encoding")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("train nowhere -o t", "nowhere does not exist"),
        ("train *.parquet -o t", "no files match"),
        ("train blank.txt -o t", "the corpus is empty"),
        ("encode blank.txt -t good -o d", "the corpus is empty"),
        ("train other.jsonl -o t", "no field 'text' (fields found: 'title', 'body')"),
        ("encode other.jsonl -t good -o d", "no field 'text' (fields found: 'title', 'body')"),
        ("encode other.jsonl -t good -o d --text-field body --id-field uid", "no record has the field 'uid'"),
        ("train a.txt -o t --vocab-size 5", "--vocab-size 5 is too small"),
        ("train a.txt -o t --vocab-size 50 --merges 3", "not both"),
        ("train a.txt -o t --special-token x", "two or more characters"),
        ("train a.txt -o s3://", "names no bucket"),
        ("train table.dat -o t", "table.dat: it is not in a supported format"),
        ("encode a.txt -t cut -o d", "tokenizer.json is damaged"),
        ("encode a.txt -t nowhere -o d", "no tokenizer at"),
        ("encode a.txt -t good -o cut", "is not a dataset"),
        ("train a.txt -o good", "pass --overwrite"),
        ("train a.txt -o a.txt/t", "a.txt"),
        ("decode nowhere -t good", "no dataset at"),
        ("train a.txt -o t --runner=NoSuchRunner", "NoSuchRunner"),
    ],
)
@pytest.mark.slow
def test_mistakes_get_one_clear_line(args, message, tokenizer, tmp_path):
    tokenizer.save(tmp_path / "good")
    tokenizer.save(tmp_path / "cut")
    os.truncate(tmp_path / "cut/tokenizer.json", 1000)
    for name, content in {"a.txt": "abab", "blank.txt": "\n \n", "table.dat": "a,b"}.items():
        (tmp_path / name).write_text(content)
    write_jsonl(tmp_path / "other.jsonl", [{"title": "a", "body": "b"}])
    assert message in error_of(*args.split(), cwd=tmp_path)
    assert not (tmp_path / "t").exists()


def test_a_misspelt_option_is_an_error(tmp_path):
    assert "--vocab-size" in error_of("train", SAMPLE, "-o", tmp_path, "--vocab-sise", "9", code=2)
    assert "--runner" in error_of("train", SAMPLE, "-o", tmp_path, "--runer=FlinkRunner", code=2)


def test_overwrite_replaces_a_tokenizer(tokenizer, tmp_path):
    tokenizer.save(tmp_path)
    cli("train", SAMPLE, "-o", tmp_path, "--overwrite", "--vocab-size", 100)
    assert Tokenizer.load(tmp_path).vocab_size == 100


def test_decoding_with_another_tokenizer_is_refused(tokenizer_folder, tmp_path):
    cli("run", SAMPLE, "-o", tmp_path)
    assert "another tokenizer" in error_of("decode", tmp_path / "tokens", "-t", tokenizer_folder)
