import random
from collections import Counter

import pytest
import reference
from in_process import merges_of, random_word_counts, train_on_counts
from jobs import SAMPLE, SEPARATE_PROCESSES, cli, sample_texts, train, write_jsonl

from beam_tok import BeamTokError, segment
from beam_tok.training import merging


def test_the_textbook_example():
    assert train(["aaabdaaabac"], merges=3).tokenize("aaabdaaabac") == ["aaab", "d", "aaab", "a", "c"]


def test_low_lower_newest_widest():
    tokenizer = train(["low"] * 5 + ["lower"] * 2 + ["newest"] * 6 + ["widest"] * 3, merges=10)
    assert tokenizer.training["merge_counts"] == [9, 9, 7, 7, 6, 6, 6, 3, 3, 3]
    assert tokenizer.model.tokens[-10:-6] == ["es", "est", "lo", "low"]
    spelled = [" ".join(tokenizer.tokenize(word)) for word in ("low", "lower", "newest", "widest", "lowest", "lowz")]
    assert spelled == ["low", "low e r", "newest", "widest", "low est", "low <UNK>"]


@pytest.mark.parametrize("pairs_per_merge", [4, 1])
def test_merges_equal_the_references(pairs_per_merge, monkeypatch):
    # With few pairs tracked, selection must prune, run out and start again.
    monkeypatch.setattr(merging, "_PAIRS_PER_MERGE", pairs_per_merge)
    for seed in range(300):
        rng = random.Random(seed)
        counts = random_word_counts(seed)
        wanted, least, longest = rng.choice([3, 10, 200]), rng.choice([1, 2, 5]), rng.choice([1, 2, 4, 64])
        specials = rng.choice([(), ("ab", "aaa")])
        tokenizer = train_on_counts(
            counts,
            merges=wanted,
            unit="char",
            min_frequency=least,
            max_token_length=longest,
            special_tokens=specials,
        )
        base = ["<UNK>", "<BOS>", "<EOS>", "<PAD>", *specials, "\n", *sorted(set("".join(counts)))]
        assert merges_of(tokenizer) == reference.train(counts, base, wanted, min_frequency=least, max_length=longest)


def test_pruning_the_queue_changes_nothing(monkeypatch):
    rng = random.Random(0)
    counts = Counter("".join(rng.choices("abcdefghijklmnop", k=40)) for _ in range(4000))
    prunes = []
    prune = merging.pruned
    monkeypatch.setattr(merging, "pruned", lambda *args, **settings: prunes.append(1) or prune(*args, **settings))
    pruned = merges_of(train_on_counts(counts, merges=600))
    assert prunes
    prunes.clear()
    monkeypatch.setattr(merging, "_PAIRS_PER_MERGE", 1000)
    assert merges_of(train_on_counts(counts, merges=600)) == pruned
    assert not prunes


def test_counts_beyond_32_bits():
    counts = {"abab": 2**33 + 1, "bc": 2**34 + 1, "cd": 2**32, "dd": 2**32 - 1}
    found = merges_of(train_on_counts(counts, merges=5))
    assert found == reference.train(counts, ["<UNK>", "<BOS>", "<EOS>", "<PAD>", *"\nabcd"], 5)
    assert found[0] == (("a", "b"), 2**34 + 2, 2**34 + 2)


def test_rare_characters_and_clusters_take_no_ids():
    tokenizer = train_on_counts({"กี่": 10**8, "x": 31, "y": 29, "ขี": 29, "ข": 40})
    assert {"x", "ข", "กี่"} <= set(tokenizer.vocab)
    assert not {"y", "ขี"} & set(tokenizer.model.tokens[: tokenizer.model.first_merged + 2])
    assert tokenizer.training["vocabulary"]["cluster_merges"] == 2


@pytest.mark.parametrize("size", [10, 40, 200, 400])
def test_characters_and_clusters_take_at_most_half(size):
    counts = Counter(" ".join(sample_texts()).split())
    vocabulary = train_on_counts(counts, vocab_size=size).training["vocabulary"]
    assert size // 2 - 2 <= vocabulary["special"] + vocabulary["characters"] + vocabulary["cluster_merges"] <= size // 2
    assert vocabulary["size"] + vocabulary["short_by"] == size


@pytest.mark.parametrize("unit", ["grapheme", "cluster"])
def test_each_kept_cluster_is_one_token(unit):
    tokenizer = train(sample_texts(), merges=0, unit=unit)
    counts = Counter(piece for text in sample_texts() for piece, _, _ in segment(text, unit))
    kept = [piece for piece, count in counts.items() if count >= 2 and len(piece) > 1]
    assert len(kept) == tokenizer.training["vocabulary"]["clusters"] > 30
    assert [tokenizer.tokenize(piece) for piece in kept] == [[piece] for piece in kept]
    assert tokenizer.tokenize("ฟู้") == ["ฟ", "ู", "้"]


@pytest.mark.slow
def test_the_file_is_the_same_for_any_sharding_and_workers(tmp_path):
    texts = sample_texts() * 3
    runs = [(1, ["--direct_num_workers=1"]), (7, ["--direct_num_workers", "3"]), (20, SEPARATE_PROCESSES)]
    files = set()
    for shards, options in runs:
        random.Random(shards).shuffle(texts)
        for shard in range(shards):
            write_jsonl(tmp_path / f"{shards}/{shard}.jsonl", ({"text": text} for text in texts[shard::shards]))
        cli("train", tmp_path / str(shards), "-o", tmp_path / f"out{shards}", *options)
        files.add(
            tuple((tmp_path / f"out{shards}" / name).read_bytes() for name in ("tokenizer.json", "training.json"))
        )
    assert len(files) == 1


def test_too_little_text_is_reported_and_no_error(tmp_path):
    assert "fewer than asked: too little text" in cli("train", SAMPLE, "-o", tmp_path / "out").stdout


@pytest.mark.parametrize("model", ["bpe", "word"])
def test_the_line_feed_and_required_characters_get_ids(model):
    tokenizer = train_on_counts({"ab": 10**9}, model=model, require_chars="Ωe\u0301")
    assert [tokenizer.tokenize(char) for char in "\nΩéz"] == [["\n"], ["Ω"], ["é"], ["<UNK>"]]
    with pytest.raises(BeamTokError, match="too small for the 26 characters"):
        train_on_counts({"ab": 2}, model=model, vocab_size=20, require_chars="abcdefghijklmnopqrstuvwxyz")
