import json
import pickle
import random
import shutil
import subprocess
import sys
from collections import Counter, OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import reference
import tokenizers
from in_process import random_word_counts, train_on_counts
from jobs import collect, encode_files, json_in, rows_of, sample_texts, train, write_jsonl
from random_text import NORMALISATION_TRAPS, any_unicode, tricky_texts

from beam_tok import BeamTokError, Encode, ReadCorpus, Tokenizer, WriteTokens
from beam_tok.tokenizer.bpe import encoder, engine, short_texts
from beam_tok.tokenizer.bpe.hf_format import tokenizer_json


def test_ids_equal_the_references_on_random_models():
    for seed in range(150):
        counts = random_word_counts(seed)
        tokenizer = train_on_counts(counts, merges=seed % 60, min_frequency=1, byte_fallback=seed % 2 == 0)
        letters = "".join(set("".join(counts))) * 8 + "zฮ "
        rng = random.Random(seed)
        texts = ["".join(rng.choices(letters, k=rng.randint(0, 60))) for _ in range(25)] * 2
        content = tokenizer_json(tokenizer.model)
        assert tokenizer.encode_batch(texts) == [reference.encode(text, content) for text in texts]


def test_a_full_cache_changes_nothing(tokenizer, monkeypatch):
    texts = sample_texts() * 2
    expected = [reference.encode(text, tokenizer_json(tokenizer.model)) for text in texts]
    monkeypatch.setattr(encoder, "_CACHE_SIZE", 2000)
    fresh = Tokenizer(tokenizer.model)
    assert [fresh.encode_batch([text])[0] for text in texts] == expected


def test_the_cache_can_fill_in_the_middle_of_a_batch(tokenizer, monkeypatch):
    rng = random.Random(0)
    text = " ".join("".join(rng.choices("etaoinshr", k=6)) for _ in range(150_000))
    expected = Tokenizer(tokenizer.model).encode_batch([text])
    monkeypatch.setattr(encoder, "_CACHE_SIZE", 2000)
    assert Tokenizer(tokenizer.model).encode_batch([text]) == expected


@pytest.mark.parametrize("form", ["nfc", "nfkc", "none"])
def test_one_string_encodes_as_it_does_in_a_batch(tokenizer, form):
    fresh, rng = Tokenizer(replace(tokenizer.model, normalize=form)), random.Random(0)
    texts = ["", *any_unicode(1, 500), *tricky_texts(1, 500, NORMALISATION_TRAPS)]
    texts += ["\x01" * size for size in range(short_texts._LONGEST - 2, short_texts._LONGEST + 3)]
    for length in (6, 40):  # enough distinct words, short and then long, to fill its cache
        words = [rng.randbytes(length).translate(b"abcdefghijklmnop" * 16).decode() for _ in range(160_000)]
        texts += [" ".join(words[first : first + 200]) for first in range(0, len(words), 200)]
    assert list(map(fresh.encode, texts)) == fresh.encode_batch(texts)


def test_tokens_of_any_length_decode():
    words = ["ก" * 64, "a" * 33, "b" * 32, "c"]
    tokenizer = train_on_counts(dict.fromkeys(words, 2), vocab_size=100)
    for text in [*words, " ".join(words * 50).replace(" ", "")]:
        ids = tokenizer.encode(text)
        assert tokenizer.decode(ids) == tokenizer.decode(np.array(ids)) == tokenizer.decode(tuple(ids)) == text


def test_any_text_survives_a_round_trip(tokenizer):
    texts = [
        *any_unicode(0, 3000),
        *tricky_texts(0, 3000),
        *tricky_texts(0, 1000, NORMALISATION_TRAPS),
        "\0 \t\r\n",
    ]
    for text, ids in zip(texts, tokenizer.encode_batch(texts), strict=True):
        assert tokenizer.decode(ids) == reference.normalise(text)


def test_text_that_spells_a_special_token_is_text(tokenizer, tmp_path):
    texts = ["<UNK>", "a<0x41>b", "<EOS> <PAD><BOS>", "<|sep|>", "the", "school"]
    corpus = write_jsonl(tmp_path / "in.jsonl", ({"id": n, "text": text} for n, text in enumerate(texts)))
    trained_on_them = train(texts * 50, special_tokens=("<|sep|>", "the", "school"), specials="text")
    for number, model in enumerate((tokenizer, trained_on_them)):
        collect(
            lambda p, m=model, n=number: (
                p | ReadCorpus(corpus) | Encode(m, specials="text") | WriteTokens(tmp_path / str(n))
            )
        )
        rows = rows_of(tmp_path / str(number))
        assert [model.decode(row["token_ids"]) for row in rows] == texts
        assert all(min(row["token_ids"]) >= 7 and row["unk_count"] == 0 for row in rows)


def test_ids_beyond_16_bits(tmp_path):
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=8)) for _ in range(30_000)]
    tokenizer = train_on_counts(Counter(words * 2), vocab_size=80_000)
    assert tokenizer.vocab_size == 80_000
    late = [token for token in tokenizer.model.tokens[65_536:] if len(token) == 8][:300]
    rows = encode_files(
        write_jsonl(tmp_path / "in.jsonl", [{"text": "\n".join(late * 2)}]), tokenizer, tmp_path / "out"
    )
    assert rows[0]["token_ids"][::2] == [tokenizer.vocab[token] for token in late * 2]
    assert len(late) == 300


@pytest.mark.parametrize(
    "make",
    [
        lambda: "".join(random.Random(0).choices("กขคงมยรลวสาเีุ่", k=10_000_000)),
        lambda: "a" * 1_000_000,
        lambda: "a" + "\u0301\u0323" * 500_000,
    ],
    ids=["no spaces", "one character", "alternating marks"],
)
@pytest.mark.slow
def test_extreme_records_train_and_encode(make):
    """At these sizes anything quadratic would take hours. benchmarks/scaling.py has the curves."""
    text = make()
    tokenizer = train([text], merges=2000, byte_fallback=True)
    ids = tokenizer.encode(text)
    assert len(ids) < len(text) * 0.6
    expected = "\u1ea1" + "\u0323" * 499_999 + "\u0301" * 500_000 if "\u0323" in text else reference.normalise(text)
    assert tokenizer.decode(ids) == expected


def test_offsets_and_special_tokens(tokenizer):
    rows = tokenizer.tokenize_with_offsets("Ω rain")
    assert [(token, start, end) for token, _, start, end in rows] == [
        ("<0xCE>", 0, 1),
        ("<0xA9>", 0, 1),
        (" rain", 1, 6),
    ]
    ids = [1, *tokenizer.encode("hi"), 0, 2, 3, 4]
    assert tokenizer.decode(ids) == "hi<UNK>"
    assert tokenizer.decode(ids, keep_special=True) == "<BOS>hi<UNK><EOS><PAD><|sep|>"
    for stray in (-1, tokenizer.vocab_size):
        with pytest.raises(BeamTokError, match=f"id {stray} is not in"):
            tokenizer.decode([5, stray])


def test_threads_and_pickles(tokenizer):
    texts = list(any_unicode(3, 4000))
    copy = pickle.loads(pickle.dumps(tokenizer))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(copy.encode, texts)) == tokenizer.encode_batch(texts)


def test_using_a_tokenizer_does_not_import_beam(tokenizer_folder, tmp_path):
    program = (
        "import sys; from beam_tok import Tokenizer, segment; t = Tokenizer.load(sys.argv[1]); t.save(sys.argv[2]);"
        "t.decode(t.encode('a')); segment('a'); print('apache_beam' in sys.modules)"
    )
    command = [sys.executable, "-c", program, tokenizer_folder, tmp_path / "copy"]
    assert subprocess.check_output(command, text=True) == "False\n"
    for file in tokenizer_folder.iterdir():
        assert (tmp_path / "copy" / file.name).read_bytes() == file.read_bytes()


def test_saving_keeps_other_files_and_other_tokenizers(tokenizer, tmp_path):
    (tmp_path / "weights.bin").write_text("mine")
    tokenizer.save(tmp_path)
    other = train_on_counts({"ab": 2})
    with pytest.raises(BeamTokError, match="already holds a tokenizer"):
        other.save(tmp_path)
    other.save(tmp_path, overwrite=True)
    assert Tokenizer.load(tmp_path).fingerprint == other.fingerprint
    assert (tmp_path / "weights.bin").read_text() == "mine"


def _unreachable(content):
    content["model"] |= {
        "byte_fallback": False,
        "vocab": {token: n for n, token in enumerate(["<UNK>", "<BOS>", "<EOS>", "<PAD>", *"abc", "ab", "bc", "abc"])},
        "merges": [["a", "b"], ["b", "c"], ["a", "bc"]],
    }


def edited_copy(tokenizer_folder, tmp_path, edit):
    folder = shutil.copytree(tokenizer_folder, tmp_path / "copy")
    content = json_in(folder / "tokenizer.json")
    edit(content)
    (folder / "tokenizer.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content.pop("model"), "lacks 'model'"),
        (lambda content: content["model"]["vocab"].update(a=2**31), "it has the id 2,147,483,648"),
        (lambda content: content["model"]["merges"].append(["no", "such"]), "damaged"),
    ],
)
def test_a_damaged_tokenizer_is_refused(damage, message, tokenizer_folder, tmp_path):
    with pytest.raises(BeamTokError, match=rf"tokenizer\.json.*{message}"):
        Tokenizer.load(edited_copy(tokenizer_folder, tmp_path, damage))


@pytest.mark.parametrize(
    "edit",
    [
        lambda content: content["model"]["merges"].reverse(),
        lambda content: content["model"]["merges"].pop(),
        lambda content: content["model"].update(fuse_unk=True, byte_fallback=False),
        lambda content: content["pre_tokenizer"]["pattern"].update(Regex=r"\w+"),
        lambda content: content.update(normalizer=None),
        _unreachable,
    ],
)
def test_an_edited_tokenizer_gives_the_librarys_ids(edit, tokenizer, tokenizer_folder, tmp_path):
    folder = edited_copy(tokenizer_folder, tmp_path, edit)
    loaded, texts = Tokenizer.load(folder), [*sample_texts(), "abc ΩΩ e\u0301"]
    library = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert loaded.encode_batch(texts) == [row.ids for row in library.encode_batch(texts)]
    assert loaded.training is None and loaded.fingerprint != tokenizer.fingerprint


def test_an_edited_copy_does_not_change_the_original(tokenizer_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "_engines", OrderedDict())
    Tokenizer.load(edited_copy(tokenizer_folder, tmp_path, lambda own: own["model"].update(byte_fallback=False)))
    assert Tokenizer.load(tokenizer_folder).tokenize("Ω") == ["<0xCE>", "<0xA9>"]


def test_a_tokenizer_file_may_be_a_link(tokenizer, tokenizer_folder, tmp_path, monkeypatch):
    (tmp_path / "tokenizer.json").symlink_to(shutil.copy(tokenizer_folder / "tokenizer.json", tmp_path / "blob"))
    monkeypatch.chdir(tmp_path)
    for name in ("tokenizer.json", tmp_path / "tokenizer.json"):
        assert Tokenizer.load(name).fingerprint == tokenizer.fingerprint
