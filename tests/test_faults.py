"""Kills, signals, a full disk and rival runs."""

import itertools
import random
import resource
import shutil
import signal
import subprocess

import pyarrow.parquet as pq
import pytest
from jobs import BEAM_TOK, command, error_of, json_in, rows_of, wait_for, write_jsonl
from kill_point import dies_at
from random_text import phrases

from beam_tok import Tokenizer


def write_corpus(folder, seed, names="ab"):
    """The first file is large enough for two slices, and each has a reject."""
    for name, padding in zip(names, (4000, 0), strict=False):
        records = [
            {"id": f"{name}{n}", "text": text, "pad": " " * padding} for n, text in enumerate(phrases(seed, 600))
        ]
        write_jsonl(folder / f"{name}.jsonl", [*records, {"text": None}])
    return folder


def check_what_readers_see(dataset):
    ids = [own for part in dataset.glob("*.parquet") for own in pq.read_table(part)["id"].to_pylist()]
    assert len(ids) == len(set(ids))
    if (dataset / "_SUCCESS").exists():
        assert len(ids) == json_in(dataset / "_manifest.json")["totals"]["records"]


def outcome(dataset):
    rejects = sorted(path.read_bytes() for path in dataset.glob("_rejected/*"))
    return rows_of(dataset), rejects, json_in(dataset / "_manifest.json")["totals"], (dataset / "_SUCCESS").exists()


@pytest.mark.slow
def test_a_kill_at_any_point_of_a_first_run(tmp_path):
    run = ["run", write_corpus(tmp_path / "in", 0), "--merges", 50, "-o"]
    command(*run, tmp_path / "calm")
    for point in itertools.count():
        if not dies_at(point, out := tmp_path / f"out{point}", *run, out):
            break
        check_what_readers_see(out / "tokens")
        if (out / "tokenizer").exists():
            assert Tokenizer.load(out / "tokenizer").training
        command(*run, out)
        assert outcome(out / "tokens") == outcome(tmp_path / "calm/tokens")
    assert point > 12


@pytest.mark.slow
def test_a_kill_at_any_point_of_replacing_and_pruning(tokenizer_folder, tmp_path):
    encode = ["encode", write_corpus(tmp_path / "in", 0), "-t", tokenizer_folder, "--prune", "-o"]
    command(*encode, tmp_path / "before")
    (tmp_path / "in/b.jsonl").unlink()
    write_corpus(tmp_path / "in", 1, "ac")
    command(*encode, tmp_path / "calm")
    for point in itertools.count():
        out = shutil.copytree(tmp_path / "before", tmp_path / f"out{point}")
        if not dies_at(point, out, *encode, out):
            break
        check_what_readers_see(out)
        command(*encode, out)
        assert outcome(out) == outcome(tmp_path / "calm")
    assert point > 12


@pytest.fixture
def long_job(tokenizer_folder, tmp_path):
    for number in range(150):
        write_jsonl(tmp_path / f"in/{number}.jsonl", ({"text": text} for text in phrases(number, 200)))
    encode = ["encode", tmp_path / "in", "-t", tokenizer_folder, "-o"]
    command(*encode, tmp_path / "calm")
    return encode


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_a_signal_keeps_the_shards_that_were_done(number, long_job, tmp_path):
    out, enough = tmp_path / "out", random.Random(number).randint(3, 20)
    with subprocess.Popen([*BEAM_TOK, *long_job, out], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: len(list(out.glob("*.parquet"))) >= enough, pause=0.002)
        process.send_signal(number)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode in (128 + number, -signal.SIGKILL)
    check_what_readers_see(out)
    assert command(*long_job, out)["plan"]["unchanged"] >= enough
    assert outcome(out) == outcome(tmp_path / "calm")


@pytest.mark.slow
def test_runs_at_once(long_job, tmp_path):
    rivals = [subprocess.Popen([*BEAM_TOK, *long_job, tmp_path / "out"], stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [rival.wait() for rival in rivals] == [0, 0, 0]
    assert outcome(tmp_path / "out") == outcome(tmp_path / "calm")


def test_a_full_disk(tokenizer_folder, tmp_path):
    encode = ["encode", write_corpus(tmp_path / "in", 0), "-t", tokenizer_folder, "-o"]
    command(*encode, tmp_path / "calm")
    message = error_of(
        *encode, tmp_path / "out", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000,) * 2)
    )
    assert "File too large" in message
    check_what_readers_see(tmp_path / "out")
    assert not (tmp_path / "out/_SUCCESS").exists()
    command(*encode, tmp_path / "out")
    assert outcome(tmp_path / "out") == outcome(tmp_path / "calm")
