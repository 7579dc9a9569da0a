"""Hugging Face's libraries as outside oracles."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest
import tokenizers
from conftest import provided
from in_process import merges_of
from jobs import corpus_records, encode_files, sample_texts, train_files, write_jsonl
from random_text import tricky_texts

from beam_tok import segment
from beam_tok.text.pattern import current_pattern

LANGUAGES = ["th", "ko", "en", "mixed"]
SPELLED_SPECIALS = ["<UNK> <EOS><0x41>", "the school <|sep|>", " a  b .\0"]


def ids_by_tokenizers_0(folder, texts):
    return [row.ids for row in tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode_batch(texts)]


def ids_by_tokenizers_1(folder, texts):
    program = (
        "import json, sys, tokenizers; assert tokenizers.__version__.startswith('1.');"
        "tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1]).compile();"
        "json.dump([row.ids for row in tokenizer.encode_batch(json.load(sys.stdin))], sys.stdout)"
    )
    environment = os.environ | {"PYTHONPATH": provided("BEAM_TOK_TOKENIZERS_1", "a folder with tokenizers 1.x")}
    command = [sys.executable, "-c", program, folder / "tokenizer.json"]
    return json.loads(subprocess.check_output(command, input=json.dumps(texts).encode(), env=environment))


def ids_by_transformers(folder, texts):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)(texts)["input_ids"]


LIBRARIES = [ids_by_tokenizers_0, ids_by_tokenizers_1, ids_by_transformers]


@pytest.mark.parametrize("library", LIBRARIES)
def test_ids_agree_on_awkward_text(library, tokenizer, tokenizer_folder):
    texts = [*sample_texts(), *SPELLED_SPECIALS, *tricky_texts(0, 3000), "ก" * 700, " " * 600 + "a"]
    assert library(tokenizer_folder, texts) == tokenizer.encode_batch(texts, specials="parse")


@pytest.fixture(scope="module", params=[False, True], ids=["unk", "byte fallback"])
def encoded_corpora(request, shared, tmp_path_factory):
    """A tokenizer's folder, texts from all four corpora, and the ids in our Parquet for them."""
    folder = tmp_path_factory.mktemp("corpora")
    tokenizer = train_files(
        [shared / "corpora" / language / "part-00.jsonl.zst" for language in LANGUAGES[:3]],
        output=folder / "tokenizer",
        byte_fallback=request.param,
    )
    texts = [record["text"] for language in LANGUAGES for record in corpus_records(shared, language, 600)]
    corpus = write_jsonl(folder / "in.jsonl", ({"id": f"{n:06}", "text": text} for n, text in enumerate(texts)))
    rows = encode_files(corpus, tokenizer, folder / "tokens")
    assert sum(row["fallback_count" if request.param else "unk_count"] for row in rows) > 1000
    return folder / "tokenizer", texts, [row["token_ids"] for row in rows]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.slow
def test_ids_agree_on_the_corpora(library, encoded_corpora):
    folder, texts, ids = encoded_corpora
    assert library(folder, texts) == ids


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.slow
def test_merges_equal_the_tokenizers_trainers(language, shared, tmp_path):
    texts = [record["text"] for record in corpus_records(shared, language, 150)]
    corpus = write_jsonl(tmp_path / "in.jsonl", ({"text": text} for text in texts))
    ours = train_files(corpus, unit="char", vocab_size=8000, max_token_length=12)

    theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
    theirs.normalizer = tokenizers.normalizers.NFC()
    theirs.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex(current_pattern()), "isolated")
    settings = {
        "vocab_size": 8000,
        "min_frequency": 2,
        "max_token_length": 13,
        "initial_alphabet": ["\n"],
    }  # its limit is exclusive
    trainer = tokenizers.trainers.BpeTrainer(special_tokens=list(ours.model.specials), show_progress=False, **settings)
    theirs.train_from_iterator(texts, trainer)
    expected = json.loads(theirs.to_str())["model"]["merges"]
    assert len(expected) > 5000
    assert [list(pair) for pair, _, _ in merges_of(ours)] == expected


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.slow
def test_kept_clusters_are_hardly_ever_cut(language, shared):
    tokenizer = train_files(shared / "corpora" / language / "part-00.jsonl.zst", normalize="none")
    vocabulary = tokenizer.training["vocabulary"]
    assembled = set(tokenizer.model.tokens[: vocabulary["size"] - vocabulary["merges"]])
    seen = Counter()
    for record in corpus_records(shared, language, 500):
        edges = {start for _, _, start, _ in tokenizer.tokenize_with_offsets(record["text"])}
        for cluster, start, end in segment(record["text"]):
            if cluster in assembled:
                seen["several characters" if len(cluster) > 1 else "one"] += 1
                seen["cut"] += any(inside in edges for inside in range(start + 1, end))
    assert seen["one"] > 100_000
    assert seen["cut"] <= 0.0001 * seen["several characters"]
