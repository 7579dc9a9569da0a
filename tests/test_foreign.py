"""Other people's tokenizers, against the library that they were made for."""

import json
import os

import pytest
import tokenizers
from conftest import need
from jobs import SAMPLE, cli, command, rows_of, sample_texts, write_jsonl

from beam_tok import BeamTokError, Tokenizer

HUB = {
    "openai-community/gpt2": "<|endoftext|>",
    "FacebookAI/xlm-roberta-base": "</s>",
    "google-bert/bert-base-multilingual-cased": "[SEP]",
}


@pytest.mark.parametrize("name", HUB)
def test_from_the_hub(name, tmp_path):
    need(os.environ.get("BEAM_TOK_TEST_DOWNLOADS"), "downloads from the hub; set $BEAM_TOK_TEST_DOWNLOADS")
    library, tokenizer = tokenizers.Tokenizer.from_pretrained(name), Tokenizer.load(name)
    texts = [*sample_texts(), "long " * 2000, "a \U000f0001 b"]
    corpus = write_jsonl(tmp_path / "in.jsonl", ({"id": f"{n:03}", "text": text} for n, text in enumerate(texts)))
    command("encode", corpus, "-t", name, "-o", tmp_path / "out", "--eos")
    rows, eos = rows_of(tmp_path / "out"), library.token_to_id(HUB[name])
    assert [row["token_ids"] for row in rows] == [
        [*library.encode(t, add_special_tokens=False).ids, eos] for t in texts
    ]
    unk = library.token_to_id("<unk>") or library.token_to_id("[UNK]")
    assert [row["unk_count"] for row in rows] == [row["token_ids"].count(unk) for row in rows]

    special = library.get_added_tokens_decoder()
    assert not set(tokenizer.encode(" ".join(token.content for token in special.values()))) & set(special)
    assert tokenizer.decode([*tokenizer.encode("the rain"), eos]) == "the rain"
    command("report", corpus, "-t", name, "-o", tmp_path / "r.html")
    assert "Hangul" in (tmp_path / "r.html").read_text("utf-8")


@pytest.fixture
def homemade(tmp_path):
    """It was saved with truncation and padding on, and its vocabulary spells its special tokens."""
    library = tokenizers.Tokenizer(tokenizers.models.WordLevel({"[UNK]": 0, "[SEP]": 1, "a": 2, "b": 3}, "[UNK]"))
    library.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    library.add_special_tokens(["[UNK]", "[SEP]"])
    library.add_tokens(["extra"])
    library.enable_truncation(2)
    library.enable_padding(length=9)
    library.save(str(tmp_path / "words.json"))
    return tmp_path / "words.json"


def test_a_file_gives_plain_ids(homemade, tmp_path):
    tokenizer = Tokenizer.load(homemade)
    assert tokenizer.encode_batch(["a b a extra", "[SEP] ข"]) == [[2, 3, 2, 4], [0, 0]]
    tokenizer.save(tmp_path / "copy")
    assert Tokenizer.load(tmp_path / "copy").fingerprint == tokenizer.fingerprint


def test_reruns_drift_and_decoding(homemade, tokenizer_folder, tmp_path):
    encode = ["encode", write_jsonl(tmp_path / "in.jsonl", [{"text": "a ข b"}]), "-o", tmp_path / "out", "-t"]
    drift = command(*encode, homemade, "--max-unk-rate", 0.1, code=3)["dataset"]["drift"]
    assert drift["unknown_characters"] == {"ข": 1}
    assert command(*encode, homemade)["plan"]["unchanged"] == 1
    assert json.loads(cli("decode", tmp_path / "out", "-t", homemade).stdout)["text"] == "a [UNK] b"
    with pytest.raises(BeamTokError, match="another tokenizer"):
        command(*encode, tokenizer_folder)


def test_a_mistyped_path_is_not_looked_up_on_the_hub(monkeypatch):
    monkeypatch.chdir(SAMPLE.parent)
    with pytest.raises(BeamTokError, match="expected a folder"):
        Tokenizer.load("sample/tokenizer")
