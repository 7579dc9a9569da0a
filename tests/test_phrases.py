"""`train --phrases`: tokens that span words."""

import random
import re
from collections import Counter

import jsonschema
import pytest
import reference
from jobs import ROOT, SAMPLE, command, json_in, sample_texts, train, train_files
from random_text import split_traps
from test_extension import check_extension, library_of
from test_other_libraries import LIBRARIES
from test_pretrained import small_tokenizer

from beam_tok import BeamTokError, Tokenizer
from beam_tok.report.vocabulary import token_texts


def stock_phrases(number):
    rng, lines = random.Random(0), ["at the end of the day", "on 12 May at noon,", "in the long run.\n", "so to speak"]
    words = re.findall("[a-z]+", " ".join(sample_texts()))
    return [" ".join(rng.choice(lines if rng.random() < 0.4 else words) for _ in range(12)) for _ in range(number)]


TEXTS = stock_phrases(1000)
KINDS = {"plain": {}, "fallback": {"byte_fallback": True}, "bytes": {"byte_level": True}}


@pytest.fixture(scope="module", params=KINDS)
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("phrases") / "tokenizer"
    train(TEXTS, vocab_size=700, phrases=0.25, output=folder, **KINDS[request.param])
    return folder


def test_tokens_span_words_within_their_limits(folder):
    tokenizer = Tokenizer.load(folder)
    jsonschema.validate(tokenizer.training, json_in(ROOT / "schemas/training.schema.json"))
    assert tokenizer.vocab_size == 700 and tokenizer.training["vocabulary"]["phrases"] >= 175
    texts = list(filter(None, token_texts(tokenizer)))
    assert max(len(text.split()) for text in texts) == 4
    assert [text for text in texts if re.search(r"\d\D|[^ \d] ?\d|\n[^\n]", text)] == []
    assert list(map(tokenizer.decode, tokenizer.encode_batch(TEXTS))) == TEXTS


@pytest.mark.parametrize("library", LIBRARIES)
def test_other_libraries_give_the_same_ids(library, folder):
    texts = [*TEXTS[:50], *split_traps(5, 300)]
    assert library(folder, texts) == Tokenizer.load(folder).encode_batch(texts, specials="parse")


@pytest.mark.parametrize("max_memory", ["2G", "100K"])
def test_phrase_merges_equal_the_references(max_memory, tmp_path):
    texts = [" ".join(text.split(" ")[:4]) for text in stock_phrases(1500)]  # So no phrase is over the limit of words.
    tokenizer = train(texts, vocab_size=300, phrases=0.2, max_memory=max_memory, output=tmp_path)
    merges, last = (
        list(map(tuple, json_in(tmp_path / "tokenizer.json")["model"]["merges"])),
        tokenizer.training["rounds"][-1],
    )
    split = library_of(tmp_path).pre_tokenizer.pre_tokenize_str
    phrases, number = Counter(phrase for text in texts for phrase, _ in split(text)), last["merges"]
    expected = reference.train(phrases, tokenizer.model.tokens[:-number], number, earlier=merges[:-number])
    assert last["exact"] and number and merges[-number:] == [pair for pair, _, _ in expected]


@pytest.mark.parametrize("family", ["gpt2", "llama3", "deepseek", "mistral"])
def test_with_a_base(family, tmp_path):
    small_tokenizer(family, tmp_path)
    extended = train(TEXTS, base=tmp_path, add=100, phrases=0.5, output=tmp_path / "new")
    check_extension(tmp_path, tmp_path / "new", [*TEXTS[:50], *split_traps(5, 100)])
    assert len(extended.encode(" so to speak")) <= 2


def test_run_with_weights_and_the_report(tmp_path):
    summary = command("run", SAMPLE, "-o", tmp_path, "--phrases", 0.25, "--weight", f"{SAMPLE}/th.txt=3")
    assert summary["training"]["vocabulary"]["phrases"] > 0
    assert "polyline" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("options", [{"merges": 9}, {"model": "word"}, {"vocab_size": "auto"}])
def test_clashing_options_are_refused(options):
    with pytest.raises(BeamTokError, match="`phrases` cannot go with"):
        train(["a"], phrases=0.2, **options)


@pytest.mark.slow
def test_on_workers_in_other_processes():
    remote = train_files(SAMPLE, ["--direct_running_mode=multi_processing", "--direct_num_workers=2"], phrases=0.25)
    assert remote.training == train_files(SAMPLE, phrases=0.25).training


def test_the_least_size_that_the_error_names_works():
    with pytest.raises(BeamTokError, match="300 is too small: the least is 355"):
        train(["a"], phrases=0.25, vocab_size=300, byte_fallback=True)
    assert 256 < train(TEXTS, phrases=0.25, vocab_size=355, byte_fallback=True).vocab_size <= 355
