"""Which files an input names, and options that apply to none of them."""

import pytest
from jobs import SAMPLE, cli, command, error_of, write_jsonl

from beam_tok import BeamTokError
from beam_tok.corpus.finding import find_files

TREE = ["a.txt", "README.md", "sub/b.txt", "sub/deep/c.jsonl", "license/d.txt", "site=point.md/e.txt", "_tmp/f.txt"]
GLOBS = {"": "abcde", "*": "abcde", "*.txt": "a", "**/*.txt": "abde", "s*/*.txt": "be", "**/deep": "c", "sub/**": "bc"}


@pytest.mark.parametrize("glob", GLOBS)
def test_globs(glob, tmp_path):
    for name in TREE:
        write_jsonl(tmp_path / "in [1]" / name, [])
    found = find_files(f"{tmp_path}/in [1]/{glob}".rstrip("/"))
    assert "".join(sorted(file.path.rpartition("/")[2][0] for file in found.files)) == GLOBS[glob]


def test_the_summary_says_what_was_skipped(tokenizer_folder, tmp_path):
    for args in (
        ["train", SAMPLE, "-o", tmp_path / "t"],
        ["encode", SAMPLE, "-t", tokenizer_folder, "-o", tmp_path / "d"],
    ):
        assert f"1 files that are no part of a corpus, such as {SAMPLE}/README.md" in cli(*args).stdout


def test_an_option_that_is_given_twice_is_refused(tmp_path):
    twice = ["--id-field", "title", "--id-field", "body"]
    assert "--id-field is given more than once" in error_of("train", SAMPLE, "-o", tmp_path, *twice, code=2)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("th.txt", "--text-field body"),
        ("th.txt", "--id-field url"),
        ("en.jsonl", "--record paragraph"),
        ("th.txt", "--model word --unit char"),
    ],
)
def test_an_option_that_applies_to_nothing_is_refused(name, flags, tokenizer_folder, tmp_path):
    with pytest.raises(BeamTokError, match="does not apply"):
        command("train", SAMPLE / name, "-o", tmp_path / "t", *flags.split())
    if "--model" not in flags:
        with pytest.raises(BeamTokError, match="does not apply"):
            command("encode", SAMPLE / name, "-t", tokenizer_folder, "-o", tmp_path / "d", *flags.split())


def test_a_day_of_plain_text_may_join_a_dataset_that_has_a_text_field(tokenizer_folder, tmp_path):
    for day in (write_jsonl(tmp_path / "a.jsonl", [{"body": "a"}]), SAMPLE / "ko.txt"):
        summary = command("encode", day, "-t", tokenizer_folder, "-o", tmp_path / "out", "--text-field", "body")
    assert summary["dataset"]["totals"]["shards"] == 2
