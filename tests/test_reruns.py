import gzip
import os
import shutil

import pytest
from jobs import SAMPLE, cli, command, error_of, json_in, rows_of, write_jsonl

from beam_tok import BeamTokError, UpdateDataset, make_pipeline


def shard(path, *texts, **fields):
    return write_jsonl(path, ({"id": text, "text": text, **fields} for text in texts))


@pytest.fixture
def encode(tokenizer_folder, tmp_path):
    return lambda *args, **checks: command("encode", *args, "-t", tokenizer_folder, "-o", tmp_path / "out", **checks)


@pytest.fixture
def ids(tmp_path):
    return lambda: sorted(row["id"] for row in rows_of(tmp_path / "out"))


def test_only_new_and_changed_shards_are_done(encode, ids, tmp_path):
    corpus = tmp_path / "in"
    shard(corpus / "a.jsonl", "a1", "a2"), shard(corpus / "b.jsonl", "b1"), shard(corpus / "c.jsonl", "c1")
    encode(corpus)
    shard(corpus / "a.jsonl", "a3", "a4"), shard(corpus / "d.jsonl", "d1"), os.utime(corpus / "b.jsonl")
    (corpus / "c.jsonl").unlink()

    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*")}
    plan = encode(corpus, "--dry-run", "--prune")["plan"]
    assert [plan[name] for name in ("new", "changed", "pruned")] == [[f"{corpus}/{name}.jsonl"] for name in "dac"]
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*")} == before

    assert encode(corpus)["dataset"]["last_run"]["written"]["shards"] == 2
    assert ids() == ["a3", "a4", "b1", "c1", "d1"]
    assert encode(corpus, "--prune")["dataset"]["totals"]["records"] == 4
    assert ids() == ["a3", "a4", "b1", "d1"]
    assert (tmp_path / "out/_SUCCESS").exists()


def test_one_file_is_one_shard_however_it_is_reached(encode, ids, tmp_path):
    shard(tmp_path / "in/a.jsonl", "a")
    (tmp_path / "link").symlink_to(tmp_path / "in")
    encode(tmp_path / "in", tmp_path / "in/*.jsonl", tmp_path / "link/a.jsonl")
    assert encode(f"{tmp_path}/in/../link/./")["plan"]["unchanged"] == 1
    assert ids() == ["a"]


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_a_relocated_corpus_is_known_again(relocate, encode, ids, tmp_path):
    shard(tmp_path / "old/a.jsonl", "a"), shard(tmp_path / "old/b.jsonl", "b"), shard(tmp_path / "old/c.jsonl", "c")
    encode(tmp_path / "old")
    relocate(tmp_path / "old", tmp_path / "new")
    shard(tmp_path / "new/b.jsonl", "b", "grown"), shard(tmp_path / "new/c.jsonl", "edited")
    plan = encode(tmp_path / "new")["plan"]
    # A file that has grown replaces the original's rows only if the original is gone.
    stayed = "c" if relocate is shutil.move else "bc"
    assert sorted(plan["lookalikes"]) == [f"{tmp_path}/old/{name}.jsonl" for name in stayed]
    assert ids() == sorted(["a", "b", *stayed, "edited", "grown"]) and len(plan["moved"]) == 3 - len(stayed)

    shard(tmp_path / "new/a.jsonl", "a again"), shard(tmp_path / "old/a.jsonl", "another file")
    encode(tmp_path / "new", tmp_path / "old/a.jsonl", "--prune")
    assert ids() == ["a again", "another file", "b", "edited", "grown"]


def test_files_of_one_name_in_two_folders_both_stay(encode, ids, tmp_path):
    for day in "12":
        encode(shard(tmp_path / day / "part-0.jsonl", "same first line", day).parent)
    assert ids() == ["1", "2", "same first line", "same first line"]


def test_copies_among_the_inputs_are_pointed_out(tokenizer_folder, tmp_path):
    shard(tmp_path / "in/a.jsonl", "a"), shard(tmp_path / "in/backup/a.jsonl", "a")
    assert "rows are doubled" in cli("encode", tmp_path / "in", "-t", tokenizer_folder, "-o", tmp_path / "out").stderr


def test_a_lost_or_cut_part_is_made_again(encode, ids, tmp_path):
    encode(shard(tmp_path / "a.jsonl", "a"), shard(tmp_path / "b.jsonl", "b"))
    lost, cut = (tmp_path / "out").glob("*.parquet")
    lost.unlink(), os.truncate(cut, 10)
    encode(tmp_path / "*.jsonl")
    assert ids() == ["a", "b"]


def test_other_settings_are_refused_even_with_nothing_to_do(encode, ids, tmp_path):
    corpus = shard(tmp_path / "a.jsonl", "a", lang="en")
    encode(corpus)
    for flags, named in [
        (["--eos"], "`eos`"),
        (["--keep-column", "lang"], "kept"),
        (["--id-field", "lang"], "`id_field`"),
    ]:
        with pytest.raises(BeamTokError, match=named):
            encode(corpus, *flags)
    command("train", SAMPLE, "-o", tmp_path / "other")
    with pytest.raises(BeamTokError, match="another tokenizer"):
        command("encode", corpus, "-t", tmp_path / "other", "-o", tmp_path / "out")
    assert (tmp_path / "out/_SUCCESS").exists()
    encode(corpus, "--id-field", "lang", "--overwrite")
    assert ids() == ["en"]


def test_kept_columns_keep_their_type_from_day_to_day(encode, tmp_path):
    keep = ("--keep-column", "score")
    encode(shard(tmp_path / "1.jsonl", "a", score=0.5), *keep)
    encode(shard(tmp_path / "2.jsonl", "b", score=2), *keep)
    encode(shard(tmp_path / "3.jsonl", "c"), *keep)
    assert [row["score"] for row in rows_of(tmp_path / "out")] == [0.5, 2.0, None]
    with pytest.raises(BeamTokError, match="'score' is double"):
        encode(shard(tmp_path / "4.jsonl", "d", score="high"), *keep)


@pytest.mark.slow
def test_run_reuses_its_tokenizer_and_ignores_its_own_output(tmp_path):
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    first = command("run", tmp_path, "-o", tmp_path / "out", "--vocab-size", 400)
    shard(tmp_path / "more.jsonl", "more")
    again = cli("run", tmp_path, "-o", tmp_path / "out", "--vocab-size", 400).stdout
    assert "reused" in again and "1 new, 3 done already" in again
    message = error_of(
        "run", tmp_path, "-o", tmp_path / "out", "--vocab-size", 500, "--byte-fallback", "--unit", "cluster"
    )
    assert "--vocab-size, --byte-fallback:" in message

    fresh = command("run", tmp_path, "-o", tmp_path / "out", "--overwrite")["dataset"]
    assert fresh["tokenizer"] != first["dataset"]["tokenizer"]
    assert len(rows_of(tmp_path / "out/tokens")) == first["dataset"]["totals"]["records"] + 1


@pytest.mark.parametrize("fallback", [[], ["--byte-fallback"]])
def test_drift_is_loud_and_stays_so_on_a_retry(fallback, tmp_path):
    run = ["run", SAMPLE, tmp_path / "in", "-o", tmp_path / "out", "--max-unk-rate", 0.05, *fallback]
    shard(tmp_path / "in/0.jsonl", "the rain")
    command(*run)
    shard(tmp_path / "in/greek.jsonl", "ΩΩ ψ the")  # far under the limit as a share of the whole dataset
    message = cli(*run, code=3).stderr
    assert "greek.jsonl (37.50%)" in message and "'Ω' x2, 'ψ' x1" in message
    assert json_in(tmp_path / "out/tokens/_manifest.json")["drift"]["breached"]
    assert "ΩΩ ψ the" in [row["id"] for row in rows_of(tmp_path / "out/tokens")]
    command(*run, code=3)
    shard(tmp_path / "in/2.jsonl", "the school")
    command(*run)


def test_the_transform_is_incremental_too(tokenizer, ids, tmp_path):
    for name in "ab":
        shard(tmp_path / f"in/{name}.jsonl", name)
        with make_pipeline() as pipeline:
            _ = pipeline | UpdateDataset(tmp_path / "in", tokenizer, tmp_path / "out")
    assert ids() == ["a", "b"]
    assert json_in(tmp_path / "out/_manifest.json")["last_run"]["written"]["shards"] == 1


def test_corrected_reading_options_redo_the_files_that_they_change(encode, tokenizer, tmp_path):
    def texts(*args):
        encode(*args, "--max-reject-rate", 1)
        return sorted(tokenizer.decode(row["token_ids"]) for row in rows_of(tmp_path / "out"))

    (path := tmp_path / "a.txt").write_bytes("plain\nไทย\n".encode("cp874") + b"long" * 10)
    assert texts(path, "--max-record-size", 20) == ["plain"]
    assert texts(path) == ["long" * 10, "plain"]
    assert texts(path, "--encoding", "cp874") == ["long" * 10, "plain", "ไทย"]
    path.write_text('{"text": "café"}', "utf-8")
    assert texts(path, "--encoding", "latin-1") == ['{"text": "cafÃ©"}']
    assert texts(path) == texts(path, "--encoding", "cp874") == ['{"text": "café"}']
    assert texts(path, "--format", "jsonl") == ["café"]


def test_a_rotated_file_shares_no_ids_with_its_successor(encode, ids, tmp_path):
    (corpus := tmp_path / "in").mkdir()
    (corpus / "log.txt").write_text("first")
    encode(corpus)
    (corpus / "log.txt").rename(corpus / "old.txt")
    encode(corpus)
    (corpus / "log.txt").write_text("second")
    encode(corpus)
    assert ids() == [f"{corpus}/log.txt:0", f"{corpus}/old.txt:0"]


def test_text_beside_a_tokenizer_is_input(encode, ids, tokenizer_folder, tmp_path):
    shutil.copytree(tokenizer_folder, tmp_path / "in")
    shard(tmp_path / "in/a.jsonl", "a1")
    encode(tmp_path / "in")
    assert ids() == ["a1"]


def test_a_link_to_nowhere_fails_by_name_and_loses_no_rows(encode, ids, tmp_path):
    shard(tmp_path / "in/a.jsonl", "a1")
    (tmp_path / "in/b.jsonl").symlink_to(target := shard(tmp_path / "disk/b.jsonl", "b1"))
    encode(tmp_path / "in")
    target.unlink()
    for name in ("in", "in/*"):
        with pytest.raises(BeamTokError, match=r"b\.jsonl: it cannot be read"):
            encode(tmp_path / name, "--prune")
    assert ids() == ["a1", "b1"]


def test_a_file_compressed_in_place_or_renamed_and_added_to_is_not_doubled(encode, ids, tmp_path):
    one, other = shard(tmp_path / "in/a.jsonl", "a1"), shard(tmp_path / "in/b.jsonl", "b1")
    encode(tmp_path / "in")
    one.with_suffix(".jsonl.gz").write_bytes(gzip.compress(one.read_bytes()))
    shard(tmp_path / "in/b-done.jsonl", "b1", "b2")
    one.unlink(), other.unlink()
    encode(tmp_path / "in")
    assert ids() == ["a1", "b1", "b2"]


def test_a_first_try_that_read_nothing_can_be_corrected(encode, ids, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"id": "a1", "content": "words"}])
    with pytest.raises(BeamTokError, match="`text_field`"):
        encode(path)
    encode(path, "--text-field", "content")
    assert ids() == ["a1"]
