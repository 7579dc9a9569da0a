"""Special tokens: in the files that other libraries load, in text, and in a dataset's settings."""

import json
import random
import shutil

import apache_beam as beam
import pytest
import tokenizers
from in_process import train_on_counts
from jobs import SAMPLE, cli, collect, command, error_of, json_in, rows_of, sample_texts, train, write_jsonl

from beam_tok import BeamTokError, Encode, Tokenizer

CHAT = "<|im_start|>user\nthe rain<|im_end|>\n"
CHAT_TOKENS = ["--special-token", "<|im_start|>", "--special-token", "<|im_end|>"]
TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"


def library_of(folder):
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))


def test_other_libraries_treat_them_as_special(tokenizer, tokenizer_folder):
    from transformers import AutoTokenizer

    theirs, messages = AutoTokenizer.from_pretrained(tokenizer_folder), [{"role": "user", "content": "the rain"}]
    ids = theirs.apply_chat_template(messages, chat_template=TEMPLATE, return_dict=False)
    assert ids == tokenizer.encode(CHAT, specials="parse") and ids[0] == tokenizer.vocab["<|im_start|>"]
    assert library_of(tokenizer_folder).decode([1, *tokenizer.encode("rain"), 2], skip_special_tokens=True) == "rain"
    assert "split_special_tokens" not in json_in(tokenizer_folder / "tokenizer_config.json")


@pytest.mark.parametrize("seed", range(12))
def test_parsing_agrees_with_the_library_under_any_flags(seed, tmp_path):
    rng, specials = random.Random(seed), ["ab", "abc", "<x>", "bé"]
    train_on_counts({" abc<x>é": 3}, special_tokens=specials, byte_fallback=True).save(tmp_path)
    content = json_in(tmp_path / "tokenizer.json")
    for token in content["added_tokens"] if seed else ():
        token.update({flag: rng.random() < 0.3 for flag in ("lstrip", "rstrip", "single_word", "normalized")})
    (tmp_path / "tokenizer.json").write_text(json.dumps(content))
    ours, pieces = Tokenizer.load(tmp_path), [*specials, *"abc <\n_\u3000", "e\u0301", "\u0338", "<EOS>", " " * 70]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(9))) for _ in range(1500)]
    expected = [row.ids for row in library_of(tmp_path).encode_batch(texts)]
    assert ours.training and ours.encode_batch(texts, specials="parse") == expected
    assert [ours.encode(text, specials="parse") for text in texts] == expected


def test_offsets_cover_a_parsed_token(tokenizer):
    rows = tokenizer.tokenize_with_offsets("<BOS> rain<EOS>", specials="parse")
    assert [(token, start, end) for token, _, start, end in rows] == [
        ("<BOS>", 0, 5),
        (" rain", 5, 10),
        ("<EOS>", 10, 15),
    ]


def test_a_chat_corpus_needs_the_choice(tokenizer, tokenizer_folder, tmp_path):
    corpus = write_jsonl(tmp_path / "chat.jsonl", [{"text": CHAT}] * 3)
    encode = ["encode", corpus, "-t", tokenizer_folder, "-o", tmp_path / "out"]
    assert "chat.jsonl: 3 of 3 records spell a special token. Choose --specials parse" in error_of(*encode)
    assert not list(tmp_path.glob("out/*.parquet"))
    with pytest.raises(BeamTokError, match="`specials` parse"):
        command("train", corpus, "-o", tmp_path / "t", *CHAT_TOKENS)
    with pytest.raises(BeamTokError, match="`specials` parse"):
        collect(lambda pipeline: pipeline | beam.Create([CHAT]) | Encode(tokenizer))

    command(*encode, "--specials", "parse")
    assert rows_of(tmp_path / "out")[0]["token_ids"] == library_of(tokenizer_folder).encode(CHAT).ids
    with pytest.raises(BeamTokError, match=r'another `specials` \("parse"\)'):
        command(*encode, "--specials", "text")
    command(*encode, "--specials", "text", "--overwrite")
    assert tokenizer.decode(rows_of(tmp_path / "out")[0]["token_ids"]) == CHAT


def test_a_stray_spelling_stays_text_and_is_counted(tokenizer, tokenizer_folder, tmp_path):
    corpus = write_jsonl(tmp_path / "in.jsonl", [{"text": "rain"}] * 99 + [{"id": "stray", "text": "<EOS> <EOS>"}])
    summary = cli("encode", corpus, "-t", tokenizer_folder, "-o", tmp_path / "out").stdout
    assert "1 records spell a special token" in summary
    assert tokenizer.decode(rows_of(tmp_path / "out")[-1]["token_ids"]) == "<EOS> <EOS>"


def test_training_does_not_count_parsed_tokens(tmp_path):
    corpus = write_jsonl(tmp_path / "in.jsonl", ({"text": f"<|im_start|>{t}<|im_end|>"} for t in sample_texts()))
    parse = [*CHAT_TOKENS, "--specials", "parse"]
    command("count", corpus, "-o", tmp_path / "counts", *parse)
    expected = train(sample_texts(), special_tokens=["<|im_start|>", "<|im_end|>"]).fingerprint
    for number, source in enumerate((corpus, tmp_path / "counts")):
        assert command("train", source, "-o", tmp_path / str(number), *parse)["training"]["fingerprint"] == expected
    with pytest.raises(BeamTokError, match="was counted with `specials` parse"):
        command("train", tmp_path / "counts", "-o", tmp_path / "other")


def test_a_folder_that_transformers_has_edited_decides(tokenizer, tokenizer_folder, tmp_path):
    from transformers import AutoTokenizer

    theirs, chat = AutoTokenizer.from_pretrained(tokenizer_folder), shutil.copytree(tokenizer_folder, tmp_path / "chat")
    theirs.eos_token, theirs.chat_template = "<|im_end|>", TEMPLATE
    theirs.save_pretrained(chat)
    assert Tokenizer.load(chat).fingerprint == tokenizer.fingerprint
    Tokenizer.load(chat).save(tmp_path / "copy")
    copy = AutoTokenizer.from_pretrained(tmp_path / "copy")
    assert (copy.eos_token, copy.chat_template) == ("<|im_end|>", TEMPLATE)

    command("encode", SAMPLE / "th.txt", "-t", chat, "-o", tmp_path / "out", "--eos")
    assert {row["token_ids"][-1] for row in rows_of(tmp_path / "out")} == {theirs.eos_token_id} != {2}
    with pytest.raises(BeamTokError, match=rf"another `eos` id \({theirs.eos_token_id}\)"):
        command("encode", SAMPLE / "ko.txt", "-t", tokenizer_folder, "-o", tmp_path / "out", "--eos")

    theirs.add_tokens(["rainbow"])
    theirs.add_special_tokens({"bos_token": "<new>"})
    theirs.save_pretrained(chat)
    command(
        "encode", write_jsonl(tmp_path / "a.jsonl", [{"text": "a rainbow"}]), "-t", chat, "-o", tmp_path / "b", "--bos"
    )
    assert rows_of(tmp_path / "b")[0]["token_ids"] == [theirs.bos_token_id, *theirs.encode("a rainbow")]


@pytest.mark.parametrize("model", ["bpe", "ngram"])
def test_one_token_may_fill_several_roles(model, tmp_path):
    roles = [flag for role in ("unk", "bos", "eos", "pad") for flag in (f"--{role}-token", "<|end|>")]
    summary = command("run", SAMPLE, "-o", tmp_path, *roles, "--bos", "--eos", "--byte-fallback", "--model", model)
    assert summary["training"]["vocabulary"]["special"] == 1 and summary["dataset"]["totals"]["unk"] == 0
    tokenizer, rows = Tokenizer.load(tmp_path / "tokenizer"), rows_of(tmp_path / "tokens")
    assert {(row["token_ids"][0], row["token_ids"][-1]) for row in rows} == {(0, 0)}
    assert sorted(tokenizer.decode(row["token_ids"]) for row in rows) == sorted(sample_texts())
    assert tokenizer.eos_id == 0
