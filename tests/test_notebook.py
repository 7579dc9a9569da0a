"""Training and encoding from Python, with no pipeline."""

import contextlib
import random
import sqlite3
import subprocess
import sys
import unicodedata

import pandas as pd
import pyarrow as pa
import pytest
from jobs import SAMPLE, sample_texts, train_files

import beam_tok
from beam_tok.text import batching


class OnePass:
    """Like tqdm around a generator, this is no iterator but can be read only once."""

    def __init__(self, texts):
        self.texts = iter(texts)

    def __iter__(self):
        return self.texts


@pytest.mark.parametrize("options", [{}, {"byte_level": True}, {"phrases": 0.25, "vocab_size": 700}], ids=str)
def test_train_gives_the_pipelines_tokenizer(options):
    texts, wanted = sample_texts(), train_files(SAMPLE, **options)
    chunked = pa.chunked_array([["cut off", *texts[:5]], texts[5:]], pa.large_string())[1:]
    for given in (texts, iter(texts), OnePass(texts), pd.Series(texts), chunked, SAMPLE, SAMPLE.glob("*.*[lt]")):
        trained = beam_tok.train(given, **options)
        assert (trained.fingerprint, trained.training) == (wanted.fingerprint, wanted.training)


def test_train_extends_a_base_as_the_pipeline_does(tokenizer_folder):
    options = {"base": tokenizer_folder, "add": 20, "min_frequency": 1}
    assert beam_tok.train(sample_texts(), **options).training == train_files(SAMPLE, **options).training


@pytest.mark.slow
def test_train_does_not_import_beam():
    program = "import beam_tok, sys; beam_tok.train(['abab']); assert 'apache_beam' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("corpus.txt", "pathlib.Path"),
        (pd.DataFrame({"text": ["a"]}), "one column"),
        (["a", None], "expected a str"),
        (pa.array(["a", None]), "null"),
        ([], "empty"),
    ],
    ids=range(5),
)
def test_what_is_not_many_texts_is_refused(given, cause):
    with pytest.raises((TypeError, beam_tok.BeamTokError), match=cause):
        beam_tok.train(given)


def test_many_batches_keep_their_order(tokenizer, monkeypatch):
    monkeypatch.setattr(batching, "BATCH_SIZE", 300)
    wanted = list(map(tokenizer.encode, sample_texts()))
    assert (
        tokenizer.encode_batch(sample_texts()) == tokenizer.encode_arrow(pa.array(sample_texts())).to_pylist() == wanted
    )


def test_special_ids_and_batches(tokenizer):
    assert len(tokenizer) == len(tokenizer.vocab) and tokenizer.special_ids["<|sep|>"] == 4
    assert (tokenizer.unk_id, tokenizer.bos_id, tokenizer.eos_id, tokenizer.pad_id) == (0, 1, 2, 3)
    texts = ["", *sample_texts()]
    wanted = [[1, *tokenizer.encode(text), 2] for text in texts]
    assert [tokenizer.encode(text, bos=True, eos=True) for text in texts] == wanted
    assert tokenizer.encode_batch(texts, bos=True, eos=True) == wanted
    for given in (texts, pa.array(texts), pa.array(texts).dictionary_encode()):
        assert tokenizer.encode_arrow(given, bos=True, eos=True).to_pylist() == wanted


@pytest.mark.parametrize("form", ["nfc", "nfkc"])
def test_offsets_point_into_the_original_text(form):
    tokenizer = beam_tok.train(sample_texts(), normalize=form, byte_fallback=True)
    pieces = ["\u1112\u1161\u11a8", "교", " ", "e\u0301", "ก\u0e48\u0e38", "ทำ", "ﬁ", "Ａ", "\u212b", "the", "😀"]
    for seed in range(200):
        text = "".join(random.Random(seed).choices(pieces, k=6))
        covered = 0
        for token, _, start, end in tokenizer.tokenize_with_offsets(text):
            assert start <= covered <= end and start < end
            assert token.startswith("<0x") or token in unicodedata.normalize(form.upper(), text[start:end])
            covered = end
        assert covered == len(text)
    whole = "나는 학교에 간다"
    decomposed = unicodedata.normalize("NFD", whole)
    spans = [(token, decomposed[start:end]) for token, _, start, end in tokenizer.tokenize_with_offsets(decomposed)]
    assert all(token == unicodedata.normalize("NFC", span) for token, span in spans)


@pytest.mark.parametrize("options", [{"byte_level": True}, {"byte_fallback": True}], ids=str)
def test_decoding_one_id_at_a_time(options):
    tokenizer = beam_tok.train(sample_texts(), **options)
    stream, text = tokenizer.decode_stream(), "ฮ๊ว 뷁 😀 the end"
    pieces = list(map(stream.step, tokenizer.encode(text)))
    assert "".join(pieces) == text and "" in pieces and stream.finish() == ""
    for seed in range(300):
        ids = random.Random(seed).choices(range(300), k=8)
        assert "".join(map(stream.step, ids)) + stream.finish() == tokenizer.decode(ids)


def test_texts_may_come_from_a_database_cursor(monkeypatch):
    monkeypatch.setattr(batching, "BATCH_SIZE", 10)
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        rows = database.execute("values " + ", ".join(["('some text')"] * 50))
        assert beam_tok.train(text for (text,) in rows).training["corpus"]["records"] == 50
