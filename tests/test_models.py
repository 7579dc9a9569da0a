import json
import pickle
from collections import Counter

import pytest
import reference
import regex
from in_process import merges_of, random_word_counts, train_on_counts
from jobs import SAMPLE, cli, command, rows_of, sample_texts, train
from random_text import tricky_texts

from beam_tok import BeamTokError, Tokenizer, segment
from beam_tok.text.pattern import current_pattern


@pytest.mark.parametrize(
    ("flags", "file"),
    [
        ("--model word", "model.json"),
        ("--model units --unit grapheme", "tokenizer.json"),
        ("--model ngram", "model.json"),
        ("--vocab-size auto", "tokenizer.json"),
        ("--analyser thai --analyse-on-encode --byte-fallback", "model.json"),
    ],
)
def test_each_model_works_from_end_to_end(flags, file, tmp_path):
    command("run", SAMPLE, "-o", tmp_path, "--min-frequency", 1, "--eos", *flags.split())
    assert {path.name for path in (tmp_path / "tokenizer").iterdir()} & {"model.json", "tokenizer.json"} == {file}
    lines = cli("decode", tmp_path / "tokens", "-t", tmp_path / "tokenizer").stdout.splitlines()
    assert sorted(json.loads(line)["text"] for line in lines) == sorted(sample_texts())
    tokenizer = pickle.loads(pickle.dumps(Tokenizer.load(tmp_path / "tokenizer")))
    stored = sorted(row["token_ids"][:-1] for row in rows_of(tmp_path / "tokens"))
    assert stored == sorted(tokenizer.encode_batch(sample_texts()))
    assert "Sample records" in (tmp_path / "report.html").read_text("utf-8")


def test_word_keeps_the_commonest_words():
    tokenizer = train(sample_texts(), model="word", vocab_size=24)
    found = [word for text in sample_texts() for word in regex.findall(current_pattern(), text)]
    counts = Counter(part for word in found for part in regex.findall("(?s)^ |.+", word))
    assert list(tokenizer.vocab)[4:] == ["\n", *sorted(counts, key=lambda word: (-counts[word], word))[:19]]
    assert tokenizer.tokenize_with_offsets("the zebra")[2] == ("<UNK>", 0, 4, 9)


def test_word_gives_no_special_id_to_text():
    tokenizer = train(["the end the end"], model="word", special_tokens=["the"], specials="text")
    assert tokenizer.tokenize("the end") == ["<UNK>", " ", "end"]


@pytest.mark.parametrize("unit", ["char", "grapheme", "cluster"])
def test_units_gives_one_token_to_each(unit):
    tokenizer = train(sample_texts(), model="units", unit=unit, min_frequency=1)
    for text in sample_texts():
        assert tokenizer.tokenize(text) == [piece for piece, _, _ in segment(text, unit)]


def test_ngram_spends_no_id_on_a_step():
    tokenizer = train_on_counts({"abc": 50, "ab": 2, "xy": 10, "xyz": 9}, model="ngram", merges=3)
    assert tokenizer.model.tokens[-3:] == ["abc", "xy", "xyz"] and "ab" not in tokenizer.vocab
    assert tokenizer.tokenize("abcabxy") == ["abc", "a", "b", "xy"]


def test_ngram_is_bpe_with_its_steps_undone():
    with_steps = 0
    for seed in range(100):
        counts = random_word_counts(seed)
        tokenizer = train_on_counts(counts, model="ngram", merges=8, unit="char")
        halves = {"".join(pair): pair for pair, _, _ in merges_of(train_on_counts(counts, merges=16, unit="char"))}
        halves = dict(list(halves.items())[: len(tokenizer.model.merges)])

        def undone(piece, vocab=tokenizer.vocab, halves=halves):
            return [piece] if piece in vocab else [part for half in halves[piece] for part in undone(half)]

        tokens = {
            word: [t for p in reference.apply_merges(word, halves.values()) for t in undone(p)] for word in counts
        }
        assert {word: tokenizer.tokenize(word) for word in counts} == tokens
        vocabulary = tokenizer.training["vocabulary"]
        assert vocabulary["merges"] == 8 - vocabulary["short_by"] == len(tokenizer.training["merge_counts"])
        with_steps += bool(tokenizer.model.passing)
    assert with_steps > 30


def test_ngram_round_trips_any_text():
    tokenizer = train(sample_texts(), model="ngram", byte_fallback=True)
    for text in tricky_texts(0, 300):
        assert tokenizer.decode(tokenizer.encode(text)) == reference.normalise(text)


def test_auto_merges_until_no_pair_is_frequent():
    counts = random_word_counts(3, number=200)
    tokenizer = train_on_counts(counts, vocab_size="auto", min_frequency=3, unit="char")
    alphabet = tokenizer.model.tokens[: tokenizer.model.first_merged]
    assert merges_of(tokenizer) == reference.train(counts, alphabet, 10**6, min_frequency=3)
    assert tokenizer.training["vocabulary"]["short_by"] == 0


@pytest.mark.parametrize(
    "change", [{"passing": [2]}, {"merges": [[5, 99]]}, {"alphabet": "aa"}, {"pattern": "."}, {"format_version": 3}]
)
def test_a_damaged_model_is_refused(change, tmp_path):
    train_on_counts({"abc": 5}, model="ngram").save(tmp_path)
    (tmp_path / "training.json").unlink()
    (tmp_path / "model.json").write_text(json.dumps(json.loads((tmp_path / "model.json").read_bytes()) | change))
    with pytest.raises(BeamTokError, match=r"damaged|newer beam_tok"):
        Tokenizer.load(tmp_path)
