import subprocess
import sys
from collections import Counter
from typing import NamedTuple

import apache_beam as beam
import pyarrow.parquet as pq
import pytest
import regex
from apache_beam.transforms.window import FixedWindows, SlidingWindows, TimestampedValue
from jobs import ROOT, SAMPLE, collect, rows_of, sample_texts, train

from beam_tok import (
    BeamTokError,
    CountWords,
    Encode,
    ReadCorpus,
    Tokenizer,
    TrainBpe,
    WriteTokens,
    make_pipeline,
)
from beam_tok.text.pattern import current_pattern


class Review(NamedTuple):
    key: int
    body: str
    stars: int | None


def test_read_corpus_gives_rows():
    rows = collect(lambda pipeline: pipeline | ReadCorpus(SAMPLE))
    assert sorted(row.text for row in rows) == sorted(sample_texts())
    assert {row.source for row in rows} == {str(SAMPLE / name) for name in ("th.txt", "ko.txt", "en.jsonl")}


def test_count_words_gives_rows_and_feeds_training():
    rows = collect(lambda pipeline: pipeline | ReadCorpus(SAMPLE) | CountWords())
    expected = Counter(word for text in sample_texts() for word in regex.findall(current_pattern(), text))
    assert sorted((row.word, row.count) for row in rows) == sorted(expected.items())
    (trained,) = collect(lambda pipeline: pipeline | ReadCorpus(SAMPLE) | CountWords() | TrainBpe())
    assert trained.fingerprint == train(sample_texts()).fingerprint


def test_encode_takes_strings_and_a_path(tokenizer, tokenizer_folder):
    texts = ["the rain", "", "Ω"]
    rows = collect(lambda pipeline: pipeline | beam.Create(texts) | Encode(tokenizer_folder, eos=True))
    assert sorted(list(row.token_ids) for row in rows) == sorted([*ids, 2] for ids in tokenizer.encode_batch(texts))
    assert sorted((row.char_count, row.fallback_count) for row in rows) == [(0, 0), (1, 1), (8, 0)]


def test_schema_rows_keep_their_ids_and_columns(tokenizer, tmp_path):
    reviews = [Review(7, "good", 5), Review(8, "나쁘다", None)]
    with make_pipeline() as pipeline:
        encode = Encode(tokenizer, text_field="body", id_field="key", keep_columns=("stars",))
        _ = pipeline | beam.Create(reviews).with_output_types(Review) | encode | WriteTokens(tmp_path)
    found = [(row["id"], tokenizer.decode(row["token_ids"]), row["stars"]) for row in rows_of(tmp_path)]
    assert found == [("7", "good", 5), ("8", "나쁘다", None)]


@pytest.mark.parametrize("windows", [FixedWindows(10), SlidingWindows(20, 10)])
def test_encode_keeps_windows_and_timestamps(windows, tokenizer):
    def stamped(text_of):
        def describe(element, time=beam.DoFn.TimestampParam, window=beam.DoFn.WindowParam):
            return text_of(element), int(time), int(window.start)

        return beam.Map(describe)

    def events(pipeline):
        timed = pipeline | beam.Create([1, 2, 2, 15, 31]) | beam.Map(lambda time: TimestampedValue(f"at {time}", time))
        return timed | beam.WindowInto(windows)

    before = collect(lambda pipeline: events(pipeline) | stamped(str))
    after = collect(lambda p: events(p) | Encode(tokenizer) | stamped(lambda row: tokenizer.decode(row.token_ids)))
    assert sorted(after) == sorted(before)


def test_rows_of_a_users_own_step_make_the_same_dataset(tokenizer, tmp_path):
    with make_pipeline() as pipeline:
        rows = pipeline | ReadCorpus(SAMPLE) | Encode(tokenizer, keep_columns=("text",))
        _ = rows | "Direct" >> WriteTokens(tmp_path / "direct")
        _ = rows | beam.Reshuffle() | "Shuffled" >> WriteTokens(tmp_path / "shuffled")
    assert rows_of(tmp_path / "shuffled") == rows_of(tmp_path / "direct")
    assert pq.read_table(tmp_path / "shuffled").schema == pq.read_table(tmp_path / "direct").schema


def test_kept_columns_without_a_schema_still_make_one_table(tokenizer, tmp_path):
    records = [{"id": number, "text": "a", "stars": stars} for number, stars in enumerate([None, 4, None, 5])]
    with make_pipeline() as pipeline:
        _ = pipeline | beam.Create(records) | Encode(tokenizer, keep_columns="stars") | WriteTokens(tmp_path)
    assert [row["stars"] and int(row["stars"]) for row in rows_of(tmp_path)] == [None, 4, None, 5]


def test_elements_without_text_are_named(tokenizer):
    with pytest.raises(BeamTokError, match="field 'text', but found one with the fields body, stars"):
        collect(lambda pipeline: pipeline | beam.Create([{"body": "a", "stars": 1}]) | Encode(tokenizer))


def test_counts_are_beam_metrics_too(tmp_path):
    pipeline = make_pipeline()
    records = pipeline | ReadCorpus(SAMPLE)
    _ = records | Encode(records | TrainBpe(tmp_path / "tokenizer", vocab_size=300)) | WriteTokens(tmp_path / "tokens")
    metrics = {item.key.metric.name: item.result for item in pipeline.run().metrics().query()["counters"]}
    rows = rows_of(tmp_path / "tokens")
    assert metrics["records_read"] == metrics["records_encoded"] == len(rows)
    for name in ("token_count", "unk_count", "char_count"):
        assert metrics[name] == sum(row[name] for row in rows) > 0
    assert metrics["vocabulary_size"] == Tokenizer.load(tmp_path / "tokenizer").vocab_size == 300


@pytest.mark.slow
def test_the_example_pipeline(tmp_path):
    subprocess.run([sys.executable, ROOT / "pipelines/own_pipeline.py", SAMPLE, tmp_path], check=True)
    tokenizer = Tokenizer.load(tmp_path / "tokenizer")
    decoded = sorted(tokenizer.decode(row["token_ids"]) for row in rows_of(tmp_path / "tokens"))
    assert decoded == sorted(text.lower() for text in sample_texts() if len(text) >= 30)


def write_own(elements, tokenizer, dataset, **options):
    collect(lambda p: p | beam.Create(elements) | Encode(tokenizer, **options) | WriteTokens(dataset))


def test_fields_cannot_be_chosen_again_after_reading(tokenizer):
    with pytest.raises(BeamTokError, match="no field 'title'"):
        collect(lambda pipeline: pipeline | ReadCorpus(SAMPLE) | Encode(tokenizer, text_field="title"))


def test_writing_no_rows_over_earlier_ones_is_no_success(tokenizer, tmp_path):
    write_own(["old"], tokenizer, tmp_path)
    with pytest.raises(BeamTokError, match="no rows to write"):
        write_own([], tokenizer, tmp_path)
    assert len(rows_of(tmp_path)) == 1 and not (tmp_path / "_SUCCESS").exists()


def test_a_kept_value_is_never_coerced(tokenizer, tmp_path):
    write_own([{"text": "a", "k": 1}], tokenizer, tmp_path, keep_columns="k")
    with pytest.raises(BeamTokError, match="kept columns"):
        write_own([{"text": "a", "k": "007"}], tokenizer, tmp_path, keep_columns="k")


def test_a_field_that_only_some_rows_gain_is_not_dropped_unseen(tokenizer, tmp_path):
    def flagged(row):
        return row._asdict() | ({"flag": 1} if row.char_count == 2 else {})

    with pytest.raises(BeamTokError, match="'flag'"):
        collect(
            lambda p: p | beam.Create(["a", "bb"]) | Encode(tokenizer) | beam.Map(flagged) | WriteTokens(tmp_path),
            ["--direct_num_workers=1"],
        )


def test_two_steps_cannot_write_one_shard(tokenizer, tmp_path):
    rows = make_pipeline() | beam.Create(["a"]) | Encode(tokenizer)
    _ = rows | "One" >> WriteTokens(tmp_path), rows | "Named" >> WriteTokens(tmp_path, name="more")
    with pytest.raises(BeamTokError, match="its own `name`"):
        _ = rows | "Two" >> WriteTokens(tmp_path)


def test_adding_a_step_to_a_pipeline_does_not_double_its_rows(tokenizer, tmp_path):
    def truncated(row):
        return row._asdict() | {"token_ids": row.token_ids[:2]}

    def write(*, with_step, **options):
        with make_pipeline() as pipeline:
            rows = pipeline | ReadCorpus(SAMPLE) | Encode(tokenizer)
            _ = (rows | beam.Map(truncated) | beam.Reshuffle() if with_step else rows) | WriteTokens(
                tmp_path, **options
            )

    write(with_step=False)
    for with_step in (True, False):
        with pytest.raises(BeamTokError, match="may be the same records"):
            write(with_step=with_step)
        write(with_step=with_step, overwrite=True)
        counts = [row["token_count"] for row in rows_of(tmp_path)]
        assert len(counts) == len(sample_texts()) and (set(counts) == {2}) == with_step


def test_bad_elements_are_held_to_a_rate_as_files_are(tokenizer, tmp_path):
    elements = [{"text": "a"}, {"title": "b"}, None]
    with pytest.raises(BeamTokError, match="2 of 3 records cannot be read"):
        write_own(elements, tokenizer, tmp_path)
    (manifest,) = collect(
        lambda p: p | beam.Create(elements) | Encode(tokenizer) | WriteTokens(tmp_path, max_reject_rate=1)
    )
    assert (manifest["totals"]["records"], manifest["totals"]["rejects"]) == (1, 2)
