"""`train --byte-level`, and the tools that serve such a tokenizer."""

import json
import runpy
import subprocess
from collections import Counter
from importlib.util import find_spec

import pytest
import tokenizers
from conftest import need, provided
from jobs import ROOT, SAMPLE, command, corpus_records, rows_of, sample_texts, train, train_files, write_jsonl
from random_text import any_unicode, phrases, split_traps
from test_other_libraries import LIBRARIES
from test_pretrained import on_bytes

from beam_tok import BeamTokError, Tokenizer, segment
from beam_tok.report.curve import training_curve
from beam_tok.text.pattern import BYTE_LEVEL_PATTERN
from beam_tok.tokenizer.pretrained.byte_chars import read_bytes


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("byte-level") / "tokenizer"
    train([*sample_texts(), *split_traps(0, 300)], output=folder, byte_level=True, special_tokens=["<|im_start|>"])
    return folder


def ids_by_tiktoken(folder, texts):
    need(find_spec("tiktoken"), "needs tiktoken; .ci/run installs it")
    encoding = runpy.run_path(str(ROOT / "pipelines/to_tiktoken.py"))["to_tiktoken"](folder)
    return encoding.encode_batch(texts, allowed_special="all")


def ids_by_gigatoken(folder, texts):
    need(find_spec("gigatoken"), "needs gigatoken; .ci/run installs it")
    import gigatoken

    return gigatoken.Tokenizer(str(folder / "tokenizer.json")).encode_batch(texts).to_list()


def ids_by_llama_cpp(folder, texts):
    """Starting the program is slow, so it gets all the texts at once, with a special token between them."""
    program = provided("BEAM_TOK_LLAMA_TOKENIZE", "the path of llama.cpp's llama-tokenize")
    runpy.run_path(str(ROOT / "pipelines/to_gguf.py"))["to_gguf"](folder, str(vocab := folder.parent / "vocab.gguf"))
    run = [program, "--model", vocab, "--stdin", "--ids", "--no-escape", "--log-disable"]
    ids, rows = json.loads(subprocess.check_output(run, input="<PAD>".join([*texts, ""]).encode())), [[]]
    for index in ids:
        rows.append([]) if index == 3 else rows[-1].append(index)
    return rows[:-1]


SERVERS = [*LIBRARIES, ids_by_tiktoken, ids_by_gigatoken, ids_by_llama_cpp]
# gigatoken counts U+088F as a letter, as Unicode 17 does. llama.cpp does not match a long s to the contraction 's.
KNOWN_DIFFERENCES = {ids_by_gigatoken: "\u088f", ids_by_llama_cpp: "'\u017f"}


@pytest.mark.parametrize("server", SERVERS)
def test_serving_tools_give_our_ids(server, folder):
    texts = [*sample_texts(), "<|im_start|>user\nhi<EOS>", *split_traps(6, 1000)]
    texts = [text for text in texts if server not in KNOWN_DIFFERENCES or KNOWN_DIFFERENCES[server] not in text]
    assert server(folder, texts) == Tokenizer.load(folder).encode_batch(texts, specials="parse")


@pytest.fixture(scope="module")
def on_corpora(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("byte-level-corpora") / "tokenizer"
    train_files(
        [shared / f"corpora/{name}/part-00.jsonl.zst" for name in ("th", "ko", "en")], output=folder, byte_level=True
    )
    return folder, [r["text"] for name in ("th", "ko", "en", "mixed") for r in corpus_records(shared, name, 150)]


@pytest.mark.slow
@pytest.mark.parametrize("server", SERVERS)
def test_serving_tools_give_our_ids_on_the_corpora(server, on_corpora):
    folder, texts = on_corpora
    assert server(folder, texts) == Tokenizer.load(folder).encode_batch(texts, specials="parse")


def test_any_text_round_trips(folder):
    tokenizer, texts = Tokenizer.load(folder), list(any_unicode(0, 1000))
    assert list(map(tokenizer.decode, tokenizer.encode_batch(texts))) == texts


def test_no_token_straddles_a_character(folder):
    tokenizer = Tokenizer.load(folder)
    for data in map(read_bytes, tokenizer.model.tokens[5:]):
        is_whole = data.decode("utf-8", "ignore").encode() == data
        assert is_whole or all(byte & 0xC0 == 0x80 for byte in data[1:])
    seen = Counter(cluster for text in sample_texts() for cluster, _, _ in segment(text))
    assert {len(tokenizer.encode(cluster)) for cluster, count in seen.items() if count > 1} == {1}


@pytest.mark.parametrize("size", [300, 600, 900])
def test_the_vocabulary_has_the_size_asked_for(size):
    tokenizer = train(sample_texts(), byte_level=True, vocab_size=size, min_frequency=1, unit="char")
    assert tokenizer.vocab_size == size and tokenizer.training["vocabulary"]["short_by"] == 0
    curve = training_curve(tokenizer.model, tokenizer.training, tokenizer.model.merged_ids())
    assert curve.tokens[-1] == sum(map(len, tokenizer.encode_batch(sample_texts())))


def test_counts_weights_analysers_and_rounds_apply(tmp_path):
    options = ["--byte-level", "--weight", f"{SAMPLE}/th.txt=2", "--analyser", "thai"]
    command("count", SAMPLE, "-o", tmp_path / "counts", *options)
    direct = command("run", SAMPLE, "-o", tmp_path / "a", *options)
    stored = command("train", tmp_path / "counts", "-o", tmp_path / "b", options[0], *options[3:])
    assert stored["training"]["fingerprint"] == direct["dataset"]["tokenizer"]
    assert len(rows_of(tmp_path / "a/tokens")) == len(sample_texts())
    with pytest.raises(BeamTokError, match="was counted with `byte_level`"):
        command("train", tmp_path / "counts", "-o", tmp_path / "c", "--normalize", "none", *options[3:])
    bounded = train(phrases(1, 3000), byte_level=True, max_memory="200K", merges=170).training
    assert len(bounded["rounds"]) > 1 and sum(done["merges"] for done in bounded["rounds"]) == 170


@pytest.mark.slow
@pytest.mark.parametrize("language", ["th", "ko", "en"])
def test_no_more_tokens_than_the_librarys_trainer(language, shared, tmp_path):
    texts = [record["text"] for record in corpus_records(shared, language)]
    texts, held_out = texts[300 : 3000 if language == "th" else None], texts[:300]
    ours = train_files(write_jsonl(tmp_path / "in.jsonl", ({"text": text} for text in texts)), byte_level=True)
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
    theirs.pre_tokenizer, alphabet = on_bytes(BYTE_LEVEL_PATTERN), tokenizers.pre_tokenizers.ByteLevel.alphabet()
    settings = {"vocab_size": 32_000, "initial_alphabet": alphabet, "show_progress": False}
    theirs.train_from_iterator(texts, tokenizers.trainers.BpeTrainer(**settings))
    assert sum(map(len, ours.encode_batch(held_out))) <= 1.003 * sum(map(len, theirs.encode_batch(held_out)))
