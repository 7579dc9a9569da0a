"""No row is lost or doubled when steps are repeated, run at once, finish late or are bundled differently."""

import contextlib

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from jobs import SAMPLE, command, json_in, rows_of, write_jsonl
from random_text import phrases
from rough_runner import RoughRunner
from test_streaming import texts_by_window

from beam_tok import BeamTokError, Encode, ExportTokens, ReadCorpus, TrainBpe, UpdateDataset, WriteTokens
from beam_tok.dataset.run import _claim
from beam_tok.dataset.verify import verify_dataset

pytestmark = pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])


def rough(seed, **settings):
    return beam.Pipeline(RoughRunner(seed, **settings), PipelineOptions(["--environment_type=LOOPBACK"]))


def write_corpus(folder, seed):
    """One file has two slices of two batches each, and each file has a reject."""
    for name, padding in (("a", 30_000), ("b", 0), ("c", 0)):
        records = [
            {"id": f"{name}{n}", "text": text, "pad": " " * padding} for n, text in enumerate(phrases(seed, 300))
        ]
        write_jsonl(folder / f"{name}.jsonl", [*records, {"text": None}])
    return folder


def check(dataset, wanted):
    assert rows_of(dataset) == rows_of(wanted) and verify_dataset(str(dataset)).problems == []
    assert json_in(dataset / "_manifest.json")["totals"] == json_in(wanted / "_manifest.json")["totals"]


@pytest.mark.slow
def test_training_of_several_rounds_in_small_elements(seed, tmp_path):
    corpus = write_jsonl(tmp_path / "in.jsonl", ({"text": text} for text in phrases(1, 3000)))
    summary = command("train", corpus, SAMPLE, "-o", tmp_path / "local", "--max-memory", "300K", "--merges", 200)
    assert len(summary["training"]["rounds"]) > 1
    with rough(seed, largest_element=2 << 20) as pipeline:
        _ = pipeline | ReadCorpus([corpus, SAMPLE]) | TrainBpe(tmp_path / "rough", max_memory="300K", merges=200)
    for name in ("tokenizer.json", "training.json"):
        assert (tmp_path / "rough" / name).read_bytes() == (tmp_path / "local" / name).read_bytes()


def test_updating_and_exporting(seed, tokenizer_folder, tmp_path):
    for version in (0, 1):
        corpus, options = write_corpus(tmp_path / "in", version), {"eos": True, "keep_columns": ["pad"]}
        command("encode", corpus, "-t", tokenizer_folder, "-o", tmp_path / "local", "--eos", "--keep-column", "pad")
        command(
            "export", tmp_path / "local", "-o", tmp_path / "wanted", "--to", "megatron", "--shuffle", 1, "--overwrite"
        )
        with rough(seed) as pipeline:
            written = pipeline | UpdateDataset(corpus, tokenizer_folder, tmp_path / "rough", **options)
            _ = written | ExportTokens(
                tmp_path / "rough", tmp_path / "export", to="megatron", shuffle=1, overwrite=True
            )
        check(tmp_path / "rough", tmp_path / "local")
        assert (tmp_path / "rough/_SUCCESS").exists() and (tmp_path / "export/_SUCCESS").exists()
        for path in (tmp_path / "wanted").glob("train*"):
            assert (tmp_path / "export" / path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_users_step_in_between(seed, overwrite, tokenizer_folder, tmp_path):
    command("encode", corpus := write_corpus(tmp_path / "in", 0), "-t", tokenizer_folder, "-o", tmp_path / "local")
    with rough(seed) as pipeline:
        rows = pipeline | ReadCorpus(corpus) | beam.Filter(lambda row: row.id) | Encode(tokenizer_folder)
        _ = rows | WriteTokens(tmp_path / "rough", overwrite=overwrite)
    check(tmp_path / "rough", tmp_path / "local")


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("writer", ["UpdateDataset", "WriteTokens", "WriteTokens after a Filter"])
def test_no_late_step_takes_success_away(seed, writer, overwrite, tokenizer_folder, tmp_path):
    corpus, out = tmp_path / "in", tmp_path / "out"
    write_jsonl(corpus / "a.jsonl", [{"text": "one"}, {"text": "two"}])
    with rough(seed) as pipeline:
        if writer == "UpdateDataset":
            _ = pipeline | UpdateDataset(corpus, tokenizer_folder, out, overwrite=overwrite)
        else:
            records = pipeline | ReadCorpus(corpus)
            records = records | beam.Filter(lambda row: row.id) if "Filter" in writer else records
            _ = records | Encode(tokenizer_folder) | WriteTokens(out, overwrite=overwrite)
    write_jsonl(corpus / "b.jsonl", [{"text": "three"}])  # A late plan finds this file, but its job has ended.
    rows = rows_of(out)
    for step, bundle in pipeline.runner.bundles_run:
        _claim.cache_clear()  # A late step may be in a process that has claimed nothing yet.
        with contextlib.suppress(BeamTokError, OSError):
            pipeline.runner.run_bundle(step, bundle)
        assert (out / "_SUCCESS").exists() and rows_of(out) == rows, step.full_label


def test_a_pane_that_is_fired_again_with_more_records(seed, tokenizer, tmp_path):
    messages = [f"message {number}" for number in range(20)]
    with rough(seed) as pipeline:
        stream = (
            pipeline
            | beam.Create(enumerate(messages))
            | beam.MapTuple(lambda time, text: beam.window.TimestampedValue(text, time))
        )
        stream.is_bounded = False
        _ = (
            stream
            | beam.WindowInto(beam.window.FixedWindows(10))
            | Encode(tokenizer)
            | WriteTokens(tmp_path, files_per_pane=2)
        )
    assert texts_by_window(tmp_path, tokenizer) == {"0000": messages[:10], "0010": messages[10:]}
