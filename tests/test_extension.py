"""`train --base`: new tokens for an existing tokenizer."""

import json
from collections import Counter
from pathlib import Path

import jsonschema
import pytest
import reference
import tokenizers
from conftest import provided
from jobs import ROOT, SAMPLE, cli, command, corpus_records, json_in, sample_texts, train, train_files
from random_text import phrases, split_traps
from test_pretrained import FAMILIES, check_against, small_tokenizer

from beam_tok import BeamTokError, Tokenizer

NEW_TEXT = ["ປະເທດລາວ ເປັນ ປະເທດ ທີ່ ງາມ (2024)", "हिन्दी भाषा, हिन्दी किताब!", "zebra quartz, zebra jazz"] * 3
ASCII_TEXT = [text for text in (*sample_texts(), *split_traps(3, 300), *NEW_TEXT) if text.isascii()]


def library_of(folder):
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))


def check_extension(base_folder, folder, texts):
    base, extended = library_of(base_folder), library_of(folder)
    training, old, new = json_in(folder / "training.json"), base.get_vocab(), extended.get_vocab()
    jsonschema.validate(training, json_in(ROOT / "schemas/training.schema.json"))
    tokens = training["extension"]["tokens"]
    assert new == old | {token["token"]: token["id"] for token in tokens} and len(new) == len(old) + len(tokens)
    assert [token["id"] for token in tokens] == list(range(len(old), len(new)))
    assert len(tokens) == training["options"]["add"] - training["vocabulary"]["short_by"]
    content = json_in(folder / "tokenizer.json")
    content["model"]["ignore_merges"] = False
    merging = tokenizers.Tokenizer.from_str(json.dumps(content)).model
    for token in tokens:
        assert [piece.id for piece in merging.tokenize(token["token"])] == [token["id"]]
        assert [piece.id for piece in base.model.tokenize(token["token"])] == token["base_ids"]
    ours = Tokenizer.load(folder)
    assert ours.training and ours.model.engine_name == "beam_tok"
    expected = [row.ids for row in extended.encode_batch(texts, add_special_tokens=False)]
    assert ours.encode_batch(texts, specials="parse") == expected


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_extended(family, tmp_path):
    small_tokenizer(family, tmp_path)
    train(NEW_TEXT, base=tmp_path, add=20, keep_split=family == "prefixed", output=tmp_path / "new")
    check_extension(tmp_path, tmp_path / "new", [*NEW_TEXT, *split_traps(2, 100), "<s>a <tool_call> b"])
    base, extended = Tokenizer.load(tmp_path), Tokenizer.load(tmp_path / "new")
    check_against(library_of(tmp_path / "new"), extended, NEW_TEXT)
    assert extended.vocab_size == base.vocab_size + 20
    assert len(extended.encode(NEW_TEXT[0])) < len(base.encode(NEW_TEXT[0]))


@pytest.mark.parametrize("options", [{}, {"byte_fallback": True, "normalize": "nfkc"}, {"byte_level": True}])
def test_our_own_is_extended_twice(options, tmp_path):
    train_files(SAMPLE, output=tmp_path / "0", **options)
    for number in (1, 2):
        train(NEW_TEXT, base=tmp_path / str(number - 1), add=30, output=tmp_path / str(number))
        check_extension(tmp_path / str(number - 1), tmp_path / str(number), NEW_TEXT)


@pytest.mark.parametrize("family", ["llama3", "mistral"])
def test_only_the_named_script_is_learnt(family, tmp_path):
    small_tokenizer(family, tmp_path)
    base, extended = (
        Tokenizer.load(tmp_path),
        train([*NEW_TEXT, "ງາມ    ງາມ"] * 2, base=tmp_path, add=500, scripts="Lao"),
    )
    others = [*ASCII_TEXT, NEW_TEXT[1]]
    assert extended.encode_batch(others) == base.encode_batch(others)
    assert len(extended.encode("ງາມ ເປັນ")) == 2 and extended.training["vocabulary"]["short_by"] > 0


@pytest.mark.parametrize("max_memory", ["2G", "300K"])
def test_merges_equal_the_references(max_memory, tmp_path):
    library, texts = small_tokenizer("llama3", tmp_path), list(phrases(4, 1500))
    options = {"add": 60, "keep_split": True, "unit": "char", "max_memory": max_memory}
    extended = train(texts, base=tmp_path, output=tmp_path / "new", **options)
    merges = [tuple(pair) for pair in json_in(tmp_path / "new/tokenizer.json")["model"]["merges"]]
    last = extended.training["rounds"][-1]
    assert last["exact"] and last["merges"] and (len(extended.training["rounds"]) > 1) == (max_memory == "300K")
    words = Counter(word for text in texts for word, _ in library.pre_tokenizer.pre_tokenize_str(text))
    tokens, earlier = extended.model.tokens[: -last["merges"]], merges[: -last["merges"]]
    expected = reference.train(words, tokens, last["merges"], earlier=earlier, max_length=999)
    assert merges[-last["merges"] :] == [pair for pair, _, _ in expected]


def test_settings_are_carried_over_and_transformers_keeps_the_new_split(tmp_path):
    from transformers import AutoTokenizer

    small_tokenizer("llama3", tmp_path)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "Qwen2Tokenizer", "eos_token": "</s>"}')
    (tmp_path / "chat_template.jinja").write_text("{{ messages[0].content }}</s>")
    summary = cli("run", SAMPLE, "--base", tmp_path, "--add", 50, "--min-frequency", 1, "-o", tmp_path / "out").stdout
    assert "marks stay with their letters" in summary and "Thai: from" in summary
    assert "Before and after" in (tmp_path / "out/report.html").read_text("utf-8")
    ours = Tokenizer.load(folder := tmp_path / "out/tokenizer")
    for is_beside_model, is_trusted in ((False, None), (True, None), (True, True)):
        if is_beside_model:
            (folder / "config.json").write_text('{"model_type": "qwen2"}')
        theirs = AutoTokenizer.from_pretrained(folder, trust_remote_code=is_trusted)
        assert theirs(sample_texts(), add_special_tokens=False).input_ids == ours.encode_batch(sample_texts())
        assert theirs.apply_chat_template([{"role": "user", "content": "hi"}], tokenize=False) == "hi</s>"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"add": None}, "needs `add`"),
        ({"base": None}, "only with `base`"),
        ({"vocab_size": 900}, "`vocab_size` does not apply"),
        ({"scripts": ["Korean"]}, "such as Thai, Hangul"),
    ],
)
def test_mistakes(options, message, tokenizer_folder):
    with pytest.raises(BeamTokError, match=message):
        train(["a"], **{"base": tokenizer_folder, "add": 5} | options)


def test_a_base_that_is_no_plain_bpe_and_counts_are_refused(tokenizer_folder, tmp_path):
    train_files(SAMPLE, model="word", output=tmp_path / "words")
    with pytest.raises(BeamTokError, match="must be a plain BPE"):
        train(["a"], base=tmp_path / "words", add=5)
    command("count", SAMPLE, "-o", tmp_path / "counts")
    with pytest.raises(BeamTokError, match="give the text"):
        command("train", tmp_path / "counts", "--base", tokenizer_folder, "--add", 5, "-o", tmp_path / "out")


@pytest.mark.slow
def test_on_workers_in_other_processes(tmp_path):
    small_tokenizer("mistral", tmp_path)
    options = {"base": tmp_path, "add": 50, "min_frequency": 1}
    remote = train_files(SAMPLE, ["--direct_running_mode=multi_processing", "--direct_num_workers=2"], **options)
    assert remote.training == train_files(SAMPLE, **options).training


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama3", "qwen", "mistral", "smollm2"])
def test_published_tokenizers(name, shared, tmp_path):
    base = Path(provided("BEAM_TOK_PRETRAINED", "a folder of published tokenizers"), name)
    texts = [record["text"] for record in corpus_records(shared, "th", 400)]
    extended = train(texts, base=base, add=3000, scripts="Thai", output=tmp_path / "new")
    check_extension(base, tmp_path / "new", texts[:50])
    assert extended.encode_batch(ASCII_TEXT) == Tokenizer.load(base).encode_batch(ASCII_TEXT)
    assert extended.training["extension"]["comparison"]["scripts"][0]["after"] > 3.5
