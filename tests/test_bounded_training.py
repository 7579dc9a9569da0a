import os
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import reference
from in_process import begin, merges_of, random_word_counts, tally
from jobs import SEPARATE_PROCESSES, cli, error_of, json_in, train_files, write_jsonl
from random_text import phrases

from beam_tok.tables.pair_map import pair_keys, pair_map
from beam_tok.tables.sampling import WHOLE, cells_by_priority, sample, threshold_to_fit
from beam_tok.tables.symbol_table import cut, lengths_of, list_pairs, symbols_of, to_symbols
from beam_tok.training import rounds
from beam_tok.training.finishing import to_tokenizer
from beam_tok.training.rounds import play_round


def one_round(tables, training, threshold):
    tables = [to_symbols(training.model, table) for table in tables]
    if training.cut_below:
        pairs = tally(map(list_pairs, tables))
        rows = [symbols_of(table).reshape(-1, 2)[table.counts >= training.cut_below] for table in pairs]
        keys = pair_keys(np.concatenate([np.empty((0, 2), np.int32), *rows]))
        tables = tally(cut(table, pair_map(keys, room=len(keys))) for table in tables)
    tables = [sample(table, threshold) for table in tables]
    pairs = tally(map(list_pairs, tables))
    return play_round(training, lambda: tables, lambda: pairs, threshold=threshold, rounds_left=2)


def tail_and_reference(counts, tokenizer, head, wanted):
    merges, base = merges_of(tokenizer), tokenizer.model.first_merged + head
    earlier = [pair for pair, _, _ in merges[:head]]
    return merges[head:], reference.train(counts, tokenizer.model.tokens[:base], wanted - head, earlier=earlier)


def test_the_tail_is_serial_bpe_continued_from_the_head(monkeypatch):
    monkeypatch.setattr(rounds, "_SIGHTINGS", 1)
    heads = stopped_by_the_cut = 0
    for seed in range(200):
        rng = random.Random(seed)
        counts = random_word_counts(seed, number=60)
        tables, training = begin(counts, merges=40, unit="char")
        training = one_round(tables, training, threshold=rng.choice([2, 5, 20]))
        head = len(training.merges.counts)
        # A cut that is too high must only end the round early, for the next to go on from.
        training = one_round(tables, replace(training, cut_below=rng.choice([2, 4, 10, 60])), WHOLE)
        heads, stopped_by_the_cut = heads + (head > 0), stopped_by_the_cut + (not training.finished)
        while not training.finished:
            training = one_round(tables, training, WHOLE)
        tail, expected = tail_and_reference(counts, to_tokenizer(training), head, 40)
        assert tail == expected
    assert heads > 100 and stopped_by_the_cut > 50


def test_a_sample_fits_its_budget_and_keeps_the_totals():
    tables, training = begin(Counter(phrases(0, 30_000)))
    tables = [to_symbols(training.model, table) for table in tables]
    total = sum(int(lengths_of(table) @ table.counts) for table in tables)
    for budget in (20_000, 100_000, 10**9):
        threshold = threshold_to_fit(sum(map(cells_by_priority, tables)), budget)
        held = [sample(table, threshold) for table in tables]
        assert sum(int((lengths_of(table) + 1).sum()) for table in held) <= budget
        assert sum(int(lengths_of(table) @ table.counts) for table in held) == pytest.approx(total, rel=0.1)
        assert (threshold == WHOLE) == (budget == 10**9)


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


def test_temp_files_go_after_success_and_after_failure(tmp_path):
    (temp := tmp_path / "temp").mkdir()
    write_jsonl(tmp_path / "in/good.jsonl", ({"text": text} for text in phrases(1, 3000)))
    cli("train", tmp_path / "in", "-o", tmp_path / "a", "--max-memory", "200K", env={"TMPDIR": str(temp)})
    assert os.listdir(temp) == []
    (tmp_path / "in/bad.jsonl").write_text("{")
    assert "bad.jsonl" in error_of("train", tmp_path / "in", "-o", tmp_path / "b", env={"TMPDIR": str(temp)})
    assert os.listdir(temp) == []
