import json
import shutil
from collections import Counter

import pyarrow.parquet as pq
import pytest
import regex
from jobs import SAMPLE, cli, collect, error_of, json_in, sample_texts, train, train_files, write_jsonl

from beam_tok import BeamTokError, CountWords, ReadCorpus, Tokenizer
from beam_tok.text.pattern import current_pattern, write_pattern
from beam_tok.text.properties import current_properties


@pytest.fixture(scope="module")
def thai_counts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("counts") / "th"
    cli("count", SAMPLE / "th.txt", "-o", folder)
    return folder


def counted(inputs, keep=(), **options):
    rows = collect(lambda pipeline: pipeline | ReadCorpus(inputs, keep_columns=keep) | CountWords(**options))
    return {row.word: row.count for row in rows}


def test_counts_are_plain_parquet(thai_counts):
    lines = (SAMPLE / "th.txt").read_text("utf-8").splitlines()
    expected = Counter(word for line in lines for word in regex.findall(current_pattern(), line))
    assert {row["word"]: row["count"] for row in pq.read_table(thai_counts).to_pylist()} == expected


@pytest.mark.slow
def test_any_mix_of_counts_and_text_trains_as_the_text_does(thai_counts, tmp_path):
    cli("count", SAMPLE / "ko.txt", "-o", tmp_path / "days/ko")
    cli("train", thai_counts, tmp_path / "days/*", SAMPLE / "en.jsonl", "-o", tmp_path / "mixed", "--unit", "grapheme")
    assert Tokenizer.load(tmp_path / "mixed").training == train_files(SAMPLE, unit="grapheme").training

    cli("train", thai_counts, SAMPLE / "ko.txt", "-o", tmp_path / "weighted", "--weight", f"{thai_counts}=1.5")
    on_text = train_files([SAMPLE / "th.txt", SAMPLE / "ko.txt"], weights={SAMPLE / "th.txt": 1.5})
    assert Tokenizer.load(tmp_path / "weighted").fingerprint == on_text.fingerprint


def test_counts_inside_a_corpus_are_not_counted_again(thai_counts, tmp_path):
    shutil.copy(SAMPLE / "th.txt", tmp_path)
    shutil.copytree(thai_counts, tmp_path / "counts")
    assert counted(tmp_path) == counted(SAMPLE / "th.txt")


@pytest.mark.slow
def test_counts_that_do_not_fit_are_refused(thai_counts, tmp_path):
    out = ("-o", tmp_path / "out")
    assert "another --normalize (nfc)" in error_of("train", thai_counts, *out, "--normalize", "none")
    assert "holds counts, not records" in error_of("train", thai_counts, *out, "--sample", 0.5)
    assert "not encoded" in error_of("run", thai_counts, *out)
    assert "already holds counts" in error_of("count", SAMPLE, "-o", thai_counts)

    other = shutil.copytree(thai_counts, tmp_path / "other")
    index = json_in(other / "_counts.json")
    index["splitting"]["pattern"] = write_pattern(current_properties() | {"pictograph": ((0x1F600, 0x1F601),)})
    (other / "_counts.json").write_text(json.dumps(index))
    assert "another word split" in error_of("train", thai_counts, other, *out)
    (other / index["files"][0]).unlink()
    assert index["files"][0] in error_of("train", other, *out)


def test_a_whole_weight_is_the_same_as_repeating(tmp_path):
    korean = (SAMPLE / "ko.txt").read_text("utf-8").splitlines()
    expected = train(sample_texts() + 2 * korean).fingerprint
    assert train_files(SAMPLE, weights={SAMPLE / "k*.txt": 3}).fingerprint == expected
    records = ({"text": text, "lang": "ko" if text in korean else None} for text in sample_texts())
    corpus = write_jsonl(tmp_path / "in.jsonl", records)
    cli("train", corpus, "-o", tmp_path / "out", "--weight-field", "lang", "--weight", "ko=3")
    assert Tokenizer.load(tmp_path / "out").fingerprint == expected


def test_a_small_weight_keeps_its_share_of_rare_words(tmp_path):
    corpus = write_jsonl(tmp_path / "in.jsonl", ({"text": chr(0x4E00 + number)} for number in range(5000)))
    assert 400 < sum(counted(corpus, weights={corpus: 0.1}).values()) < 600
    assert counted([corpus, SAMPLE], weights={corpus: 0}) == counted(SAMPLE)


def test_a_weight_that_matches_nothing_is_an_error(tmp_path):
    with pytest.raises(BeamTokError, match="no input here"):
        counted(SAMPLE, weights={tmp_path: 2})
    with pytest.raises(BeamTokError, match="'thia', which is no value of 'lang'"):
        corpus = write_jsonl(tmp_path / "in.jsonl", [{"text": "a", "lang": "thai"}])
        counted(corpus, keep=("lang",), weight_field="lang", weights={"thia": 2})


def test_a_sample_goes_by_the_text_alone(tmp_path):
    texts = [chr(0x4E00 + number) * 30 for number in range(2000)]
    write_jsonl(tmp_path / "whole.jsonl", ({"text": text} for text in texts))
    for shard in range(3):
        write_jsonl(tmp_path / f"split/{shard}.jsonl", ({"id": shard, "text": text} for text in texts[shard::3]))
    quarter = counted(tmp_path / "whole.jsonl", sample=0.25)
    assert 420 < len(quarter) < 580
    assert counted(tmp_path / "split", sample=0.25) == quarter
    summary = cli("train", tmp_path / "split", "-o", tmp_path / "out", "--sample", 0.25).stdout
    assert f"{len(quarter)} of 2,000 records" in summary
