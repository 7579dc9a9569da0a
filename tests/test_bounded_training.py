import itertools
import os
import random
import signal
import subprocess
from collections import Counter

import pytest
import reference
from in_process import merges_of, parcels_of, random_word_counts, train_on_counts
from jobs import BEAM_TOK, SAMPLE, SEPARATE_PROCESSES, cli, error_of, json_in, train_files, wait_for, write_jsonl
from random_text import phrases

from beam_tok.tables.sampling import WHOLE, cells_by_priority, sample, threshold_to_fit
from beam_tok.tables.symbol_table import lengths_of
from beam_tok.temp_folders import TempFolder
from beam_tok.training import rounds, train
from beam_tok.training.growing import GrowingModel


def tail_and_reference(counts, tokenizer, head, wanted):
    merges, base = merges_of(tokenizer), tokenizer.model.first_merged + head
    earlier = [pair for pair, _, _ in merges[:head]]
    return merges[head:], reference.train(counts, tokenizer.model.tokens[:base], wanted - head, earlier=earlier)


def test_the_tail_is_serial_bpe_continued_from_the_head(monkeypatch):
    monkeypatch.setattr(rounds, "_SIGHTINGS", 1)
    heads = stopped_by_the_cut = 0
    for seed in range(200):
        rng, counts = random.Random(seed), random_word_counts(seed, number=60)
        # Only the first round is sampled. A cut that is too high must only end a round early, for the next to go on.
        thresholds = itertools.chain([rng.choice([2, 5, 20])], itertools.repeat(WHOLE))
        monkeypatch.setattr(train, "threshold_to_fit", lambda *_, thresholds=thresholds: next(thresholds))
        monkeypatch.setattr(rounds, "_CUT_SHARE", rng.choice([0.6, 4, 30]))
        tokenizer = train_on_counts(counts, merges=40, unit="char")
        first, *later = tokenizer.training["rounds"]
        heads, stopped_by_the_cut = heads + (first["merges"] > 0), stopped_by_the_cut + (len(later) > 1)
        tail, expected = tail_and_reference(counts, tokenizer, first["merges"], 40)
        assert tail == expected
    assert heads > 100 and stopped_by_the_cut > 50


def test_a_table_that_never_fits_still_merges_no_rare_pair():
    rng = random.Random(0)
    stems = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=5)) for _ in range(400)]
    lines = ["".join(rng.choices(stems, k=4)) for _ in range(30_000)]
    tokenizer, text = train_on_counts(Counter(lines), min_frequency=5, max_memory="64K"), "\n".join(lines)
    assert not tokenizer.training["rounds"][-1]["exact"] and len(tokenizer.model.merges) > 20
    assert min(text.count(token) for token in tokenizer.model.tokens[tokenizer.model.first_merged :]) >= 5


def test_a_sample_fits_its_budget_and_keeps_the_totals():
    counts = Counter(phrases(0, 30_000))
    model = train_on_counts(counts, merges=0).model
    tables = [GrowingModel(model).to_symbols(parcel.open()) for parcel in parcels_of(counts)]
    total = sum(int(lengths_of(table) @ table.counts) for table in tables)
    for budget in (20_000, 100_000, 10**9):
        threshold = threshold_to_fit(sum(map(cells_by_priority, tables)), budget)
        held = [sample(table, threshold) for table in tables]
        assert sum(int((lengths_of(table) + 1).sum()) for table in held) <= budget
        assert sum(int(lengths_of(table) @ table.counts) for table in held) == pytest.approx(total, rel=0.1)
        assert (threshold == WHOLE) == (budget == 10**9)


@pytest.mark.slow
def test_the_pipeline_ends_on_an_exact_tail_on_any_runner(tmp_path):
    texts = phrases(1, 3000)
    options = ["--max-memory", "200K", "--merges", 170]
    write_jsonl(tmp_path / "one/a.jsonl", ({"text": text} for text in texts))
    for shard in range(5):
        write_jsonl(tmp_path / f"five/{shard}.jsonl", ({"text": text} for text in texts[shard::5]))
    summary = cli("train", tmp_path / "five", "-o", tmp_path / "local", *options).stdout
    cli("train", tmp_path / "one", "-o", tmp_path / "portable", *options, *SEPARATE_PROCESSES)
    assert json_in(tmp_path / "portable/training.json") == json_in(tmp_path / "local/training.json")

    tokenizer = train_files(tmp_path / "one", max_memory="200K", merges=170)
    head = sum(played["merges"] for played in tokenizer.training["rounds"] if not played["exact"])
    assert 0 < head < 170
    assert "on a sample" in summary and f"{head + 1}-170 on exact counts" in summary
    tail, expected = tail_and_reference(Counter(texts), tokenizer, head, 170)
    assert tail == expected


def test_a_table_that_never_fits_is_sampled_and_says_so(tmp_path):
    corpus = write_jsonl(tmp_path / "in.jsonl", ({"text": text} for text in phrases(2, 30_000)))
    summary = cli("train", corpus, "-o", tmp_path / "out", "--max-memory", "64K", "--vocab-size", 20_000).stdout
    assert "the table never fitted" in summary
    assert "too little text" not in summary


@pytest.mark.slow
def test_temp_files_go_after_success_and_after_failure(tmp_path):
    (temp := tmp_path / "temp").mkdir()
    write_jsonl(tmp_path / "in/good.jsonl", ({"text": text} for text in phrases(1, 3000)))
    cli("train", tmp_path / "in", "-o", tmp_path / "a", "--max-memory", "200K", env={"TMPDIR": str(temp)})
    assert os.listdir(temp) == []
    (tmp_path / "in/bad.jsonl").write_text("{")
    assert "bad.jsonl" in error_of("train", tmp_path / "in", "-o", tmp_path / "b", env={"TMPDIR": str(temp)})
    assert os.listdir(temp) == []


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_temp_files_go_after_a_signal(number, tmp_path):
    (temp := tmp_path / "temp").mkdir()
    corpus = write_jsonl(tmp_path / "in.jsonl", ({"text": text} for text in phrases(1, 400_000)))
    environment = {"TMPDIR": str(temp)}
    command = [*BEAM_TOK, "train", corpus, "-o", tmp_path / "a", "--max-memory", "200K"]
    with subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: len(list(temp.glob("*/*"))) > 2, pause=0.01)
        process.send_signal(number)
    assert process.returncode == (128 + number if number == signal.SIGHUP else -number)
    assert any(temp.glob("*/*")) == (number == signal.SIGKILL)
    cli("train", SAMPLE, "-o", tmp_path / "b", env=environment)
    assert not any(temp.glob("*/*")) and not any(temp.glob("beam-tok-*"))  # Beam may leave an empty folder of its own.


def test_the_sweep_spares_live_runs_and_other_peoples_folders(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "beam-tok-results").mkdir()
    first, second = TempFolder(), TempFolder()
    assert sorted(map(str, tmp_path.iterdir())) == sorted([first.path, second.path, f"{tmp_path}/beam-tok-results"])
