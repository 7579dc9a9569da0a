"""A step of the user's that changes nothing, between any two of our transforms, changes no result."""

from collections.abc import Iterator

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from jobs import SAMPLE, collect, json_in, rows_of, sample_texts, train, write_jsonl

from beam_tok import (
    BeamTokError,
    CountWords,
    Encode,
    ReadCorpus,
    ReadCounts,
    TrainBpe,
    WriteCounts,
    WriteTokens,
    make_pipeline,
)
from beam_tok.dataset.verify import verify_dataset

STEPS = {
    "Map": lambda: beam.Map(lambda row: row),
    "Filter": lambda: beam.Filter(lambda row: True),
    "Shuffle": beam.Reshuffle,
}


def run_chain(transforms, gap=None, step="Map"):
    """The results of the transforms in turn, with a step before number `gap`."""

    def build(rows):
        for number, transform in enumerate(transforms):
            rows = (rows | STEPS[step]() if number == gap else rows) | f"Ours{number}" >> transform
        return rows

    return collect(build)


@pytest.fixture
def corpus(tmp_path):
    for name, meta in (("a", None), ("b", {"year": 1999})):
        records = [{"text": text, "meta": meta, "n": 1} for text in sample_texts() * 3]
        write_jsonl(tmp_path / f"in/{name}.jsonl", [*records, {"text": None}, {"text": "Ω <EOS>"}])
    return tmp_path / "in"


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("gap", [1, 2])
@pytest.mark.slow
def test_reading_encoding_and_writing(gap, step, corpus, tokenizer, tmp_path):
    def stored(name, *where):
        kept = ("n",) if step == "Shuffle" else ("meta", "n")
        chain = [
            ReadCorpus(corpus, keep_columns=kept),
            Encode(tokenizer, bos=True),
            WriteTokens(out := tmp_path / name),
        ]
        (manifest,) = run_chain(chain, *where)
        rejects = sorted(line for path in out.glob("_rejected/*") for line in path.read_text().splitlines())
        totals = manifest["totals"] | ({"shards": 0} if step == "Shuffle" else {})  # A shuffle mixes the files' rows.
        return rows_of(out), pq.read_table(out).schema, rejects, totals, manifest["unknown_characters"]

    expected = stored("direct")
    assert stored("stepped", gap, step) == expected and len(expected[2]) == expected[3]["with_specials"] == 2
    if step != "Shuffle":
        assert stored("direct", gap, step) == stored("stepped") == expected


@pytest.mark.parametrize("gap", [None, 1, 2])
def test_a_bad_file_fails_alone_and_its_rate_is_judged_whole(gap, tokenizer, tmp_path):
    padded = [{"text": "a", "pad": " " * 3000}] * 1000
    write_jsonl(tmp_path / "in/good.jsonl", [{}] * 9 + padded)  # Its first slice alone would be over the rate.
    write_jsonl(tmp_path / "in/bad.jsonl", [{"text": "b"}, {}])
    with pytest.raises(BeamTokError, match=r"bad\.jsonl: 1 of 2 records"):
        run_chain([ReadCorpus(tmp_path / "in"), Encode(tokenizer), WriteTokens(tmp_path / "out")], gap)
    assert len(rows_of(tmp_path / "out")) == 1000
    assert len(run_chain([ReadCorpus(tmp_path / "in/good.jsonl"), Encode(tokenizer)], gap)) == 1000


@pytest.mark.parametrize("gap", [None, 2])
def test_bad_elements_are_stored(gap, tokenizer, tmp_path):
    chain = [beam.Create(["a", None]), Encode(tokenizer), WriteTokens(tmp_path, max_reject_rate=0.5)]
    (manifest,) = run_chain(chain, gap)
    assert (manifest["totals"]["records"], manifest["totals"]["rejects"]) == (1, 1)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.slow
def test_counting_and_training(step, corpus, tmp_path):
    def training(*where):
        counting = CountWords(normalize="none", weights={corpus / "a.jsonl": 2})
        return run_chain([ReadCorpus(corpus), counting, TrainBpe()], *where)[0].training

    assert training(1, step) == training(2, step) == training()
    assert training()["corpus"]["rejects"] == 2

    run_chain([ReadCorpus(SAMPLE), CountWords(), WriteCounts(tmp_path / "counts")], 2, step)
    assert json_in(tmp_path / "counts/_counts.json")["corpus"]["records"] == len(sample_texts())
    assert (
        run_chain([ReadCounts(tmp_path / "counts"), TrainBpe()], 1, step)[0].training == train(sample_texts()).training
    )


def test_a_filter_on_counted_words_takes_effect():
    counted = [beam.Create(["abab abab cdcd cdcd"]), CountWords()]
    (tokenizer,) = run_chain([*counted, beam.Filter(lambda row: "c" not in row.word), TrainBpe()])
    assert "abab" in tokenizer.vocab and "c" not in tokenizer.vocab
    with pytest.raises(BeamTokError, match="counted already"):
        run_chain([beam.Create(["a"]), CountWords(), TrainBpe(text_field="word")], 2)


def write_sample(tokenizer, dataset, *steps, **options):
    return run_chain([ReadCorpus(SAMPLE), Encode(tokenizer), *steps, WriteTokens(dataset, **options)])


def test_a_filter_that_drops_every_row_removes_nothing(tokenizer, tmp_path):
    write_sample(tokenizer, tmp_path)
    with pytest.raises(BeamTokError, match="no rows to write"):
        write_sample(tokenizer, tmp_path, beam.Filter(lambda row: False))
    assert len(rows_of(tmp_path)) == len(sample_texts())


def test_rows_straight_from_files_are_stored_by_file_even_with_a_name(tokenizer, tmp_path):
    write_sample(tokenizer, tmp_path, name="monday")
    write_sample(tokenizer, tmp_path, name="tuesday")
    assert len(rows_of(tmp_path)) == len(sample_texts())


@pytest.mark.parametrize("steps", [[], ["Map"]])
def test_rows_by_file_never_displace_another_pipelines_rows(steps, tokenizer, tmp_path):
    run_chain([beam.Create(["mine"]), Encode(tokenizer), WriteTokens(tmp_path)])
    with pytest.raises(BeamTokError, match="may be the same records"):
        write_sample(tokenizer, tmp_path, *(STEPS[step]() for step in steps))
    assert len(rows_of(tmp_path)) == 1 and (steps or (tmp_path / "_SUCCESS").exists())


def test_two_steps_cannot_both_write_a_files_shard(tokenizer, tmp_path):
    rows = make_pipeline() | ReadCorpus(SAMPLE) | Encode(tokenizer)
    _ = rows | "Whole" >> WriteTokens(tmp_path)
    with pytest.raises(BeamTokError, match="its own `name`"):
        _ = rows | STEPS["Filter"]() | "Filtered" >> WriteTokens(tmp_path)


class InBatches(beam.DoFn):
    def process_batch(self, batch: pa.Table) -> Iterator[pa.Table]:
        yield batch

    def infer_output_type(self, input_type):
        return input_type


def test_a_batched_step_gets_the_rows_that_another_step_has_had():
    def build(pipeline):
        rows = pipeline | ReadCorpus(SAMPLE)
        return (
            rows | beam.ParDo(InBatches()) | "A" >> beam.Map(lambda row: row.text),
            rows | beam.Map(lambda row: row.text),
        ) | beam.Flatten()

    assert sorted(collect(build)) == sorted(2 * sample_texts())


def test_writing_the_same_rows_again_mends_a_damaged_part(tokenizer, tmp_path):
    for is_damaged in (True, False):
        with make_pipeline() as pipeline:
            _ = pipeline | beam.Create(["a"]) | Encode(tokenizer) | WriteTokens(tmp_path)
        assert verify_dataset(str(tmp_path)).problems == []
        if is_damaged:
            (part,) = tmp_path.glob("*.parquet")
            part.write_bytes(bytes(part.stat().st_size))
