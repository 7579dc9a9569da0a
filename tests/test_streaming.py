import runpy
import signal
import subprocess
import time

import apache_beam as beam
import pyarrow.parquet as pq
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing import test_stream
from apache_beam.transforms.trigger import AccumulationMode, AfterCount, AfterWatermark
from apache_beam.transforms.window import FixedWindows, Sessions, SlidingWindows, TimestampedValue
from conftest import provided
from jobs import BEAM_TOK, ROOT, rows_of, wait_for

from beam_tok import BeamTokError, Encode, WriteTokens


@pytest.fixture(params=["BundleBasedDirectRunner", "PrismRunner"])
def streaming(request):
    flags = ["--streaming", f"--runner={request.param}"]
    if request.param == "PrismRunner":
        flags.append(f"--prism_location={provided('BEAM_TOK_PRISM', 'the path of the prism program')}")
    return lambda: beam.Pipeline(options=PipelineOptions(flags))


def events(*steps):
    """A number moves the watermark; a dict gives elements with their times."""
    stream = test_stream.TestStream()
    for step in steps:
        if isinstance(step, dict):
            stream.add_elements([TimestampedValue(*pair) for pair in step.items()])
        else:
            stream.advance_watermark_to(step)
    return stream.advance_watermark_to_infinity()


def texts_by_window(dataset, tokenizer):
    found = {}
    for part in dataset.glob("*.parquet"):
        texts = map(tokenizer.decode, pq.read_table(part)["token_ids"].to_pylist())
        found.setdefault(part.name.split("-")[1][-5:-1], []).extend(texts)
    return {minute_and_second: sorted(texts) for minute_and_second, texts in found.items()}


ACCUMULATING = {
    "trigger": AfterWatermark(early=AfterCount(1), late=AfterCount(1)),
    "accumulation_mode": AccumulationMode.ACCUMULATING,
    "allowed_lateness": 1000,
}


@pytest.mark.parametrize("settings", [{}, ACCUMULATING], ids=["default", "accumulating"])
def test_late_panes_add_to_their_window(settings, streaming, tokenizer, tmp_path):
    stream = events({"a": 1, "b": 2, "c": 11}, 15, {"late": 3}, 40, {"late": 4}, 50, {"d": 55})
    with streaming() as pipeline:
        _ = (
            pipeline
            | stream
            | beam.WindowInto(FixedWindows(10), **settings)
            | Encode(tokenizer)
            | WriteTokens(tmp_path)
        )
    assert texts_by_window(tmp_path, tokenizer) == {"0000": ["a", "b", "late", "late"], "0010": ["c"], "0050": ["d"]}


@pytest.mark.parametrize(
    ("windows", "expected"),
    [
        (SlidingWindows(20, 10), {"0000": ["a", "b"], "0010": ["a", "b"], "0030": ["c"], "0040": ["c"]}),
        (Sessions(5), {"0011": ["a", "b"], "0045": ["c"]}),
    ],
)
def test_other_windows(windows, expected, streaming, tokenizer, tmp_path):
    with streaming() as pipeline:
        rows = pipeline | events({"a": 11}, {"b": 13, "c": 45}) | beam.WindowInto(windows) | Encode(tokenizer)
        _ = rows | beam.Filter(lambda row: row.token_count) | WriteTokens(tmp_path, files_per_pane=2)
    assert texts_by_window(tmp_path, tokenizer) == expected


def test_the_example_restarts_without_overwriting_or_doubling(streaming, tokenizer, tokenizer_folder, tmp_path):
    to_parquet = runpy.run_path(str(ROOT / "pipelines/stream_to_parquet.py"))["to_parquet"]
    for messages in ({b"a": 1, b"\xff": 2}, {b"b": 1}, {b"b": 1}):
        with streaming() as pipeline:
            to_parquet(pipeline | events(messages), tokenizer_folder, tmp_path)
    assert texts_by_window(tmp_path, tokenizer) == {"0000": ["a", "b"]}
    assert len(list(tmp_path.glob("_rejected/*"))) == 1


def test_a_trigger_that_would_finish_loses_no_rows(tokenizer, tmp_path):
    once = {"trigger": AfterCount(1), "accumulation_mode": AccumulationMode.DISCARDING}
    with beam.Pipeline(options=PipelineOptions(["--streaming", "--runner=BundleBasedDirectRunner"])) as pipeline:
        rows = pipeline | events({"a": 1}, 2, {"b": 3}, 4, {"c": 5}) | beam.WindowInto(FixedWindows(10), **once)
        _ = rows | Encode(tokenizer) | WriteTokens(tmp_path)
    assert texts_by_window(tmp_path, tokenizer) == {"0000": ["a", "b", "c"]}


def test_a_stream_needs_windows(tokenizer, tmp_path):
    with pytest.raises(BeamTokError, match="WindowInto"):
        _ = beam.Pipeline() | events({"a": 1}) | Encode(tokenizer) | WriteTokens(tmp_path)


@pytest.mark.slow
def test_watch(tokenizer, tokenizer_folder, tmp_path):
    corpus, out, log = tmp_path / "in", tmp_path / "out", tmp_path / "log"

    def holds(*expected):
        try:
            return sorted(tokenizer.decode(row["token_ids"]) for row in rows_of(out)) == list(expected)
        except OSError, ValueError:  # not there yet, or a part was replaced just now
            return False

    def watching():
        command = [*BEAM_TOK, "encode", corpus, "-t", tokenizer_folder, "-o", out, "--watch"]
        with log.open("a") as file:
            return subprocess.Popen(command, stdout=file, stderr=file)

    process = watching()
    try:
        wait_for(lambda: "watching" in log.read_text())
        corpus.mkdir()
        (corpus / "picture.png").write_text("not text")
        with (corpus / "slow.txt").open("w") as file:
            print("a\nb", end="", file=file, flush=True)
            wait_for(lambda: holds("a", "b"))  # the writer has paused for so long that it seems done
            for letter in "cd":
                print(letter, end="", file=file, flush=True)
                time.sleep(0.3)
        wait_for(lambda: holds("a", "bcd") and "picture.png" in log.read_text())
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0

        (corpus / "picture.png").unlink()
        (corpus / "next.txt").write_text("e")
        process = watching()
        wait_for(lambda: "1 new, 1 done already" in log.read_text())
        assert holds("a", "bcd", "e")
    finally:
        process.kill()
        process.wait()
