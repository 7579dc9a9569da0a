"""Nothing is deleted without proof that it is ours and superseded, and `_SUCCESS` is true."""

import itertools
import json
import os
import shutil
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from jobs import BEAM_TOK, SAMPLE, command, json_in, rows_of, wait_for, write_jsonl
from kill_point import dies_at
from random_text import phrases

from beam_tok import BeamTokError, Tokenizer


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def days(tokenizer_folder, tmp_path):
    """Arguments that encode a day into tmp_path/out. Day 1 has two slices and a reject."""
    padded = [{"id": f"1-{n}", "text": text, "pad": " " * 4000} for n, text in enumerate(phrases(0, 600))]
    write_jsonl(tmp_path / "1.jsonl", [*padded, {"text": None}])
    write_jsonl(tmp_path / "2.jsonl", [{"id": "2-0", "text": "rain"}])
    return lambda day, out="out": ["encode", tmp_path / f"{day}.jsonl", "-t", tokenizer_folder, "-o", tmp_path / out]


def edited(change):
    return lambda path: path.write_text(json.dumps(json_in(path) | change))


MARKER_DAMAGE = {
    "emptied": lambda path: path.write_text(""),
    "deleted": lambda path: path.unlink(),
    "a list": lambda path: path.write_text("[]"),
    "negative": edited(
        {"counts": dict.fromkeys(["records", "tokens", "characters", "unk", "fallback", "rejects"], -1)}
    ),
    "no counts": edited({"counts": {}}),
    "no files": edited({"files": {}, "staged": {}}),
    "another's file": edited({"files": {"../1.jsonl": 1}}),
}


@pytest.mark.parametrize("damage", MARKER_DAMAGE)
def test_a_damaged_marker_costs_no_rows(damage, days, tmp_path):
    command(*days(1))
    out, before = tmp_path / "out", json_in(tmp_path / "out/_manifest.json")
    (marker,) = out.glob("_shards/*")
    MARKER_DAMAGE[damage](marker)
    with pytest.raises(BeamTokError, match=rf"{marker.stem}.*verify --repair"):
        command(*days(2))
    assert len(rows_of(out)) == 600 and not (out / "_SUCCESS").exists()
    assert marker.stem in command("verify", out, code=1)["verified"]["problems"][0]

    (out / "_manifest.json").unlink()
    assert command("verify", out, "--repair")["repairs"]["markers_rebuilt"] == 1
    assert json_in(out / "_manifest.json")["totals"] == before["totals"]
    (tmp_path / "1.jsonl").rename(tmp_path / "moved.jsonl")
    assert command(*days("moved"))["plan"]["unchanged"] == 1
    assert command(*days(2))["dataset"]["totals"]["records"] == 601 and (out / "_SUCCESS").exists()


@pytest.mark.parametrize("place", [0.01, 0.3, 0.6, 0.9, 0.99])
@pytest.mark.parametrize("pattern", ["*.parquet", "_rejected/*"])
@pytest.mark.slow
def test_a_flipped_bit_is_found_and_its_shard_is_encoded_again(pattern, place, days, tmp_path):
    command(*days(1))
    out, before = tmp_path / "out", rows_of(tmp_path / "out")
    assert command("verify", out)["verified"]["records"] == 600
    part = min(out.glob(pattern))
    data = bytearray(part.read_bytes())
    data[int(place * len(data))] ^= 4
    part.write_bytes(data)
    files = snapshot(out)
    assert part.name in command("verify", out, code=1)["verified"]["problems"][0] and snapshot(out) == files

    command("verify", out, "--repair", code=1)
    assert not (out / "_SUCCESS").exists() and (out / f"_damaged/{part.name}.bad").read_bytes() == data
    with pytest.raises(BeamTokError, match=r"1\.jsonl is incomplete"):
        command(*days(2))
    command(*days(1))
    assert rows_of(out)[:600] == before and command("verify", out)["verified"]["records"] == 601


def test_a_lost_marker_does_not_hide_a_lost_part(days, tmp_path):
    command(*days(1))
    for path in (min(tmp_path.glob("out/*.parquet")), *tmp_path.glob("out/_shards/*"), tmp_path / "out/_manifest.json"):
        path.unlink()
    assert "incomplete" in command("verify", tmp_path / "out", "--repair", code=1)["verified"]["problems"][0]


@pytest.mark.parametrize(
    ("pattern", "field"), [("_dataset.json", "tokenizer"), ("_shards/*", "tokenizer"), ("_shards/*", "checksums")]
)
@pytest.mark.parametrize("is_null", [False, True])
def test_a_wrong_hash_in_the_ledger_costs_no_sound_part(pattern, field, is_null, days, tmp_path):
    command(*days(1))
    (path,), before = (out := tmp_path / "out").glob(pattern), rows_of(out)
    content = json_in(path)
    wrong = dict.fromkeys(content[field], "0" * 16) if field == "checksums" else "0" * 16
    path.write_text(json.dumps(content | {field: None if is_null else wrong}))
    assert command("verify", out, code=1)["verified"]["problems"]
    assert command("verify", out, "--repair")["repairs"]["parts_set_aside"] == []
    assert rows_of(out) == before and command(*days(1))["plan"]["unchanged"] == 1


def test_lost_settings_are_rebuilt(days, tmp_path):
    command(*days(1), "--eos")
    settings = json_in(tmp_path / "out/_dataset.json")
    for damage in (MARKER_DAMAGE["emptied"], MARKER_DAMAGE["deleted"]):
        damage(tmp_path / "out/_dataset.json")
        with pytest.raises(BeamTokError, match=r"_dataset\.json.*verify --repair"):
            command(*days(2), "--eos")
        command("verify", tmp_path / "out", "--repair")
        assert json_in(tmp_path / "out/_dataset.json") == settings


@pytest.mark.slow
def test_a_kill_on_day_1_never_leaves_half_of_it_beside_success(days, tmp_path):
    seen = set()
    for point in itertools.count():
        if not dies_at(point, out := tmp_path / f"out{point}", *days(1, out)):
            break
        records = command(*days(2, out))["dataset"]["totals"]["records"]
        assert len(rows_of(out)) == records and (out / "_SUCCESS").exists()
        seen.add(records)
    assert seen == {1, 601}


@pytest.mark.slow
def test_a_kill_at_any_point_of_an_overwrite(days, tmp_path):
    command(*days(1, "before"))
    command("train", SAMPLE, "-o", tmp_path / "other")
    overwrite = ["encode", tmp_path / "2.jsonl", "-t", tmp_path / "other", "--overwrite", "-o"]
    for point in itertools.count():
        out = shutil.copytree(tmp_path / "before", tmp_path / f"out{point}")
        if not dies_at(point, out, *overwrite, out):
            break
        assert len({pq.read_schema(part).metadata[b"beam_tok.tokenizer"] for part in out.glob("*.parquet")}) <= 1
        if (out / "_SUCCESS").exists():
            command("verify", out)
        command(*overwrite, out)
        assert command("verify", out)["verified"]["records"] == len(rows_of(out)) == 1
    assert point > 5


@pytest.mark.slow
@pytest.mark.parametrize("same_tokenizer", [True, False])
def test_an_overwrite_beside_a_running_encode(same_tokenizer, days, tokenizer_folder, tmp_path):
    for number in range(1500):
        write_jsonl(tmp_path / f"many/{number}.jsonl", [{"text": f"old {number}"}])
    command("train", SAMPLE, "-o", tmp_path / "other")
    out, tokenizer = tmp_path / "out", tokenizer_folder if same_tokenizer else tmp_path / "other"
    running = [*BEAM_TOK, "encode", tmp_path / "many", "-t", tokenizer_folder, "-o", out]
    with subprocess.Popen(running, stderr=subprocess.PIPE, text=True) as first:
        wait_for(lambda: len(list(out.glob("*.parquet"))) > 5, pause=0.002)
        command("encode", tmp_path / "2.jsonl", "-t", tokenizer, "-o", out, "--overwrite")
        assert "another run has overwritten" in first.stderr.read()
    assert first.returncode == 1 and (out / "_SUCCESS").exists()
    assert [row["token_ids"] for row in rows_of(out)] == [Tokenizer.load(tokenizer).encode("rain")]
    command("verify", out)


def test_parts_are_flushed_before_their_marker(days, monkeypatch):
    flushed, unflushed = set(), []
    fsync, replace = os.fsync, os.replace
    monkeypatch.setattr(os, "fsync", lambda descriptor: (flushed.add(os.fstat(descriptor).st_ino), fsync(descriptor)))

    def checked_replace(source, target):
        vouched_for = [source]
        if "/_shards/" in target:
            vouched_for += [f"{target.partition('/_shards/')[0]}/{path}" for path in json_in(source)["staged"].values()]
            assert len(vouched_for) == 4
        unflushed.extend(path for path in vouched_for if os.stat(path).st_ino not in flushed)
        replace(source, target)

    monkeypatch.setattr(os, "replace", checked_replace)
    command(*days(1))
    assert flushed and not unflushed


def test_a_run_that_is_refused_removes_nothing(days, tmp_path):
    command("run", tmp_path / "1.jsonl", tmp_path / "2.jsonl", "-o", tmp_path / "run")
    shutil.rmtree(tmp_path / "run/tokenizer")
    with pytest.raises(BeamTokError, match="another tokenizer"):
        command("run", tmp_path / "2.jsonl", "-o", tmp_path / "run", "--prune")
    assert len(rows_of(tmp_path / "run/tokens")) == 601

    command(*days(1))
    for mistake in (["--text-field", "body"], ["--keep-column", "nothing"]):
        with pytest.raises(BeamTokError, match=mistake[1]):
            command(*days(2), "--overwrite", *mistake)
    (tmp_path / "bad.jsonl").write_text("{")
    with pytest.raises(BeamTokError, match="broken JSON"):
        command(*days("bad"), "--prune")
    assert command(*days(2))["dataset"]["totals"]["records"] == len(rows_of(tmp_path / "out")) == 601


@pytest.mark.parametrize("name", ["training.json", "model.json", "tokenizer.json", "tokenizer_config.json"])
def test_training_replaces_no_file_that_is_not_a_tokenizers(name, tmp_path):
    corpus = write_jsonl(tmp_path / name, [{"text": "abab"}])
    with pytest.raises(BeamTokError, match=f"{name} is not a tokenizer's file"):
        command("train", corpus, "-o", tmp_path, "--overwrite")
    assert snapshot(tmp_path) == {corpus: b'{"text": "abab"}\n'}


@pytest.mark.parametrize("name", ["counts-2025.csv", "counts-mon/a.parquet", f"counts-{'0' * 32}.parquet"])
def test_counting_deletes_no_file_that_is_not_its_own(name, tmp_path):
    command("count", SAMPLE / "th.txt", "-o", tmp_path)
    command("count", SAMPLE / "ko.txt", "-o", tmp_path, "--overwrite")
    assert sorted(path.name for path in tmp_path.glob("counts-*")) == json_in(tmp_path / "_counts.json")["files"]
    mine = write_jsonl(tmp_path / name, ["mine"])
    with pytest.raises(BeamTokError, match=name):
        command("count", SAMPLE, "-o", tmp_path, "--overwrite")
    assert mine.exists()


def test_a_users_own_files_under_our_folders_stay(days, tmp_path, monkeypatch):
    monkeypatch.setattr("beam_tok.dataset.staging._ABANDONED_AFTER", -1)
    mine = [write_jsonl(tmp_path / "out" / name, ["mine"]) for name in ("_tmp/notes/a", "_tmp/b", "_shards/list.json")]
    command(*days(2))
    command(*days(2), "--overwrite")
    assert all(path.exists() for path in mine)


def test_negative_counts_name_their_file(tmp_path):
    command("count", SAMPLE, "-o", tmp_path / "counts")
    part = min(tmp_path.glob("counts/counts-*"))
    pq.write_table(pa.table({"word": ["a"], "count": [-3]}), part)
    with pytest.raises(BeamTokError, match=f"{part.name}.*a count is -3"):
        command("train", tmp_path / "counts", "-o", tmp_path / "out")
