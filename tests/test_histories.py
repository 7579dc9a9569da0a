"""The rule by which a dataset knows a file again: examples, and random histories against a simple model."""

import gzip
import os
import random

import pytest
from jobs import command, encode_files, json_in, rows_of
from kill_point import dies_at

from beam_tok.corpus import shards


@pytest.fixture(params=["encode", "WriteTokens"])
def texts_after(request, tokenizer, tokenizer_folder, tmp_path):
    def run(*inputs):
        if request.param == "encode":
            command("encode", *inputs, "-t", tokenizer_folder, "-o", tmp_path / "out")
        else:
            encode_files(inputs, tokenizer, tmp_path / "out")
        rows = rows_of(tmp_path / "out")
        assert len({row["id"] for row in rows}) == len(rows)
        return " ".join(sorted(tokenizer.decode(row["token_ids"]) for row in rows))

    return run


def write(path, words):
    path.parent.mkdir(exist_ok=True)
    data = "".join(f"{word}\n" for word in words.split()).encode()
    path.unlink(missing_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def test_a_link_that_is_pointed_at_a_corrected_file(texts_after, tmp_path):
    for name, words in (("v1.txt", "a typo"), ("v2.txt", "a word")):
        (link := tmp_path / "latest.txt").unlink(missing_ok=True)
        link.symlink_to(write(tmp_path / name, words))
        assert texts_after(link) == words


def test_a_compressed_copy_outlives_its_original(texts_after, tmp_path):
    original = write(tmp_path / "in/a.txt", "a b")
    texts_after(original.parent)
    write(tmp_path / "in/a.txt.gz", "a b")
    assert texts_after(original.parent) == "a a b b"
    original.unlink()
    assert texts_after(original.parent) == "a b"


def test_a_file_that_is_added_to_and_moved_over_another(texts_after, tmp_path):
    previous, current = write(tmp_path / "in/previous.txt", "old"), write(tmp_path / "in/current.txt", "a")
    texts_after(tmp_path / "in")
    write(current, "a b").rename(previous)
    assert texts_after(tmp_path / "in") == "a b"


def test_a_file_that_begins_with_another_that_is_still_there(texts_after, tmp_path):
    texts_after(write(tmp_path / "d1/log.txt", "a"))
    assert texts_after(write(tmp_path / "d2/log.txt", "a b")) == "a a b"


def test_a_renamed_files_name_is_used_again(texts_after, tokenizer_folder, tmp_path):
    first = write(tmp_path / "in/a.txt", "first")
    texts_after(first.parent)
    renamed = first.rename(tmp_path / "in/b.txt")
    command("encode", first.parent, "-t", tokenizer_folder, "-o", tmp_path / "out")
    write(first, "second")
    assert texts_after(first) == "first second"
    assert texts_after(first.parent) == "first second"
    renamed.rename(tmp_path / "in/c.txt")
    command("encode", first.parent, "-t", tokenizer_folder, "-o", tmp_path / "out")
    (tmp_path / "in/c.txt").unlink()
    write(renamed, "third")
    assert texts_after(first.parent) == "first second third"
    command("verify", tmp_path / "out")


def test_a_large_file_is_known_again_once_compressed(texts_after, tmp_path):
    words = " ".join(f"{number:04}{'x' * 3000}" for number in range(800))
    texts_after(plain := write(tmp_path / "a.txt", words))
    plain.unlink()
    assert texts_after(write(tmp_path / "moved/b.txt.gz", words + " z")) == words + " z"


def modelled_run(dataset, disk, given):
    """The manual's rule. Both `dataset` and `disk` map paths to lists of lines."""

    def begins_with(lines, shard):
        return lines[: len(shard)] == shard

    def gives_way(path, shard):
        is_still_there = begins_with(disk.get(path, []), shard)
        return any(disk[new] == shard or (begins_with(disk[new], shard) and not is_still_there) for new in given)

    kept = {path: shard for path, shard in dataset.items() if path not in given and not gives_way(path, shard)}
    return kept | {path: disk[path] for path in given}


def change_a_file(rng, disk, paths, new_line):
    source, target = rng.choice(sorted(disk) or paths), rng.choice(paths)
    action = rng.choice(["write", "append", "copy", "move", "delete"]) if disk else "write"
    if action == "write":
        disk[target] = [rng.choice(["header", new_line]), new_line + "b"]
    elif action == "append":
        disk[source] = [*disk[source], new_line]
    elif action == "delete":
        del disk[source]
    else:
        disk[target] = disk[source] if action == "copy" else disk.pop(source)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 14))])
@pytest.mark.slow
def test_random_histories(seed, tokenizer, tokenizer_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_CLOCK_TICK", 0.02 if seed % 2 else 2.0)  # Odd seeds trust timestamps sooner.
    rng, out, dataset, disk, written = random.Random(seed), tmp_path / "out", {}, {}, {}
    paths = [tmp_path / folder / name for folder in "de" for name in ("a.txt", "a.txt.gz", "b.txt")]
    options = ["-t", tokenizer_folder, "-o", out]
    for step in range(25):
        for change in range(rng.randint(1, 3)):
            change_a_file(rng, disk, paths, f"s{step}c{change}")
        for path in paths:
            if disk.get(path) != written.get(path):
                write(path, " ".join(disk[path])) if path in disk else os.remove(path)
        written = dict(disk)
        if not (given := rng.sample(sorted(disk), rng.randint(min(1, len(disk)), len(disk)))):
            continue
        prune = ["--prune"] * (rng.random() < 0.1)
        if seed > 1 and rng.random() < 0.3:
            dies_at(rng.randrange(12), out, "encode", *given, *options, *prune)
        if (out / "_SUCCESS").exists():
            assert len(rows_of(out)) == json_in(out / "_manifest.json")["totals"]["records"]
        if prune or rng.random() < 0.7:
            command("encode", *given, *options, *prune)
        else:
            encode_files(given, tokenizer, out)
        dataset, rows = modelled_run({} if prune else dataset, disk, given), rows_of(out)
        expected = sorted(line for lines in dataset.values() for line in lines)
        assert sorted(tokenizer.decode(row["token_ids"]) for row in rows) == expected
        assert len({row["id"] for row in rows}) == len(rows) and (out / "_SUCCESS").exists()
    command("verify", out)
