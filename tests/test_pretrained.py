"""Other people's BPE tokenizers on our engine, against the library that they were made for."""

import json
import pickle
import random
import subprocess
import sys
from pathlib import Path

import pytest
import tokenizers
from conftest import provided
from jobs import SAMPLE, SEPARATE_PROCESSES, cli, command, corpus_records, json_in, rows_of, sample_texts
from random_text import split_traps
from test_splits import DEEPSEEK, LLAMA3, O200K
from tokenizers import Regex, decoders, normalizers, pre_tokenizers

from beam_tok import Tokenizer
from beam_tok.text.pattern import current_pattern
from beam_tok.tokenizer.model import BYTE_TOKENS
from beam_tok.tokenizer.pretrained import model as pretrained

PUBLISHED = ["gpt2", "smollm2", "llama3", "llama4", "qwen", "mistral"]
MARK = normalizers.Replace(" ", "▁")


def on_bytes(*patterns):
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
    return pre_tokenizers.Sequence([*splits, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)])


FAMILIES = {  # Each has a normaliser and a pre-tokenizer.
    "gpt2": (None, pre_tokenizers.ByteLevel(add_prefix_space=False)),
    "prefixed": (None, pre_tokenizers.ByteLevel(add_prefix_space=True)),
    "digits": (None, pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(False)])),
    "llama3": (None, on_bytes(LLAMA3)),
    "o200k": (normalizers.NFC(), on_bytes(O200K)),
    "deepseek": (normalizers.Sequence([]), on_bytes(*DEEPSEEK)),
    "llama2": (normalizers.Sequence([normalizers.Prepend("▁"), MARK]), None),
    "gemma": (MARK, pre_tokenizers.Split(" ", "merged_with_previous")),
    "mistral": (None, pre_tokenizers.Metaspace(prepend_scheme="first", split=False)),
    "metaspace": (None, pre_tokenizers.Metaspace(prepend_scheme="always")),
}


def small_tokenizer(family, folder, edit=lambda _content: None):
    """Train one with the library, and save it. Return the library's tokenizer."""
    library = tokenizers.Tokenizer(tokenizers.models.BPE())
    library.normalizer, library.pre_tokenizer = FAMILIES[family]
    is_byte_level = "ByteLevel" in str(library.pre_tokenizer)
    alphabet = pre_tokenizers.ByteLevel.alphabet() if is_byte_level else ["▁"]
    specials = ["<unk>", "<s>", "</s>", *([] if is_byte_level else BYTE_TOKENS)]
    settings = {"vocab_size": 1200, "initial_alphabet": alphabet, "special_tokens": specials, "show_progress": False}
    texts = [text.replace("<", "") for text in (*sample_texts(), *split_traps(1, 100))]
    library.train_from_iterator([text.replace("😀", "") for text in texts], tokenizers.trainers.BpeTrainer(**settings))
    strip = [decoders.Strip(" ", 1, 0)] * (family != "gemma")
    from_marks = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), *strip])
    library.decoder = decoders.ByteLevel() if is_byte_level else from_marks
    library.add_tokens([tokenizers.AddedToken("<tool_call>", lstrip=True, rstrip=True, normalized=is_byte_level)])
    content = json.loads(library.to_str())
    content["added_tokens"] = [token for token in content["added_tokens"] if token["content"] not in BYTE_TOKENS]
    if not is_byte_level:
        content["model"] |= {"byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True}
    edit(content)
    (folder / "tokenizer.json").write_text(json.dumps(content))
    return tokenizers.Tokenizer.from_str(json.dumps(content))


def check_against(library, ours, texts):
    for specials in ("text", "parse"):
        library.encode_special_tokens = specials == "text"
        expected = [row.ids for row in library.encode_batch(texts, add_special_tokens=False)]
        assert ours.encode_batch(texts, specials=specials) == expected
        assert [ours.encode(text, specials=specials) for text in texts] == expected
    for keep in (False, True):
        assert [ours.decode(ids, keep_special=keep) for ids in expected] == library.decode_batch(expected, not keep)


@pytest.mark.parametrize("shuffled", [False, True], ids=["in order", "ranks shuffled"])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_the_librarys_ids(family, shuffled, tmp_path):
    def shuffle(content):
        vocab, rng = content["model"]["vocab"], random.Random(0)
        halves = ([token[:at], token[at:]] for token in vocab if "<" not in token for at in range(1, len(token)))
        merges = [pair for pair in halves if pair[0] in vocab and pair[1] in vocab]
        content["model"] |= {"merges": rng.sample(merges, len(merges)), "ignore_merges": family == "llama3"}

    library, ours = small_tokenizer(family, tmp_path, *[shuffle] * shuffled), Tokenizer.load(tmp_path)
    assert ours.model.engine_name == "beam_tok" and ours.vocab == library.get_vocab()
    check_against(library, ours, [*sample_texts(), *split_traps(2, 700)])


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda content: content.update(normalizer={"type": "Lowercase"}), "normaliser Lowercase"),
        (lambda content: content.update(pre_tokenizer={"type": "Whitespace"}), "pre-tokenizer Whitespace"),
        (lambda content: content["pre_tokenizer"]["pretokenizers"][0].update(behavior="Removed"), "Split"),
        (lambda content: content["pre_tokenizer"]["pretokenizers"][0]["pattern"].update(Regex=r"\b"), "syntax"),
        (lambda content: content["model"].update(end_of_word_suffix="</w>"), "end_of_word_suffix"),
        (lambda content: content["added_tokens"][-1].update(id=5000), "not numbered in order"),
        (lambda content: content.update(decoder=None), "decoder"),
    ],
)
def test_anything_else_goes_to_the_library(edit, reason, tmp_path):
    library = small_tokenizer("llama3", tmp_path, edit)
    check_against(library, Tokenizer.load(tmp_path), sample_texts())
    engine = command("encode", SAMPLE, "-t", tmp_path, "-o", tmp_path / "out")["engine"]
    assert "the tokenizers library" in engine and reason in engine


def test_ours_with_a_token_added_stays_on_our_engine(tokenizer_folder, tmp_path):
    library = tokenizers.Tokenizer.from_file(str(tokenizer_folder / "tokenizer.json"))
    library.add_tokens(["the rain"])
    library.save(str(tmp_path / "tokenizer.json"))
    assert current_pattern() in (tmp_path / "tokenizer.json").read_text("utf-8").replace("\\\\", "\\")
    assert Tokenizer.load(tmp_path).model.engine_name == "beam_tok"
    check_against(library, Tokenizer.load(tmp_path), [*sample_texts(), "in the rain <EOS>", *split_traps(3, 300)])


@pytest.mark.parametrize("family", ["llama3", "mistral", "llama2"])
def test_offsets_tile_the_text(family, tmp_path):
    small_tokenizer(family, tmp_path)
    ours = Tokenizer.load(tmp_path)
    for text in ["the rain😀", "มี ๓ <s> 학교</s>x", *split_traps(4, 50)]:
        rows = ours.tokenize_with_offsets(text, specials="parse")
        assert [index for _, index, _, _ in rows] == ours.encode(text, specials="parse")
        assert sorted({at for _, _, start, end in rows for at in range(start, end)}) == list(range(len(text)))
        for _, index, start, end in rows:
            if "\ufffd" not in (spelled := ours.decode([index], keep_special=True)):
                assert spelled.strip() == text[start:end].replace("▁", " " if family != "llama3" else "▁").strip()


def test_it_needs_no_library_and_survives_a_damaged_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    expected = small_tokenizer("llama3", tmp_path).encode("the rain").ids
    program = "import sys; sys.modules['tokenizers'] = None; from beam_tok import Tokenizer\n"
    program += "print(Tokenizer.load('.').encode('the rain'))"
    assert json.loads(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)) == expected
    (entry,) = tmp_path.glob("cache/beam_tok/tokenizers/*")
    data = entry.read_bytes()
    for damaged in (
        data[:1000],
        data[: len(data) // 2] + bytes(b ^ 1 for b in data[len(data) // 2 :][:999]) + data[len(data) // 2 + 999 :],
    ):
        entry.write_bytes(damaged)
        pretrained._entries.clear()
        assert pickle.loads(pickle.dumps(Tokenizer.load(tmp_path))).encode("the rain") == expected


@pytest.mark.slow
def test_workers_in_other_processes_and_the_report(tmp_path):
    library = small_tokenizer("mistral", tmp_path)
    cache = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    cli("encode", SAMPLE, "-t", tmp_path, "-o", tmp_path / "out", *SEPARATE_PROCESSES, env=cache)
    expected = sorted(row.ids for row in library.encode_batch(sample_texts()))
    assert sorted(row["token_ids"] for row in rows_of(tmp_path / "out")) == expected
    command("report", SAMPLE, "-t", tmp_path, "-o", tmp_path / "report.html")
    assert "Hangul" in (tmp_path / "report.html").read_text("utf-8")


@pytest.fixture(params=PUBLISHED)
def published(request):
    return Path(provided("BEAM_TOK_PRETRAINED", "a folder of published tokenizers"), request.param)


def test_published_tokenizers_on_the_corpora(published, shared):
    library, ours = tokenizers.Tokenizer.from_file(str(published / "tokenizer.json")), Tokenizer.load(published)
    texts = [record["text"] for name in ("th", "ko", "en", "mixed") for record in corpus_records(shared, name, 250)]
    assert ours.model.engine_name == "beam_tok"
    check_against(library, ours, [*texts, *split_traps(5, 3000)])


def test_published_tokenizers_take_runs_of_a_million(published):
    """At this size anything quadratic would take hours."""
    ours = Tokenizer.load(published)
    for text in ("x" + run * 1_000_000 + "x" for run in ("a", " ", "7", "ก", "A", "\n ")):
        assert ours.decode(ours.encode(text)) == text


@pytest.mark.parametrize("name", ["qwen", "mistral"])
def test_a_dataset_that_the_library_began_carries_on(name, tmp_path):
    old = {"env": {"PYTHONPATH": provided("BEAM_TOK_FIRST_RELEASE", "a folder with beam_tok 0.1.0")}, "cwd": "/"}
    options = ["-t", Path(provided("BEAM_TOK_PRETRAINED", "a folder of published tokenizers"), name), "--eos", "-o"]
    cli("encode", SAMPLE, *options, tmp_path / "old", **old)
    cli("encode", SAMPLE / "en.jsonl", *options, tmp_path / "mixed", **old)
    assert command("encode", SAMPLE, *options, tmp_path / "mixed")["plan"]["unchanged"] == 1
    assert rows_of(tmp_path / "mixed") == rows_of(tmp_path / "old")
    unknown = [json_in(tmp_path / f"{name}/_manifest.json")["totals"]["fallback"] for name in ("old", "mixed")]
    assert unknown[0] == unknown[1]


@pytest.mark.parametrize("seed", range(30))
def test_a_few_irregular_merges_among_regular_ones(seed, tmp_path):
    rng, tokens, merges = random.Random(seed), list("abc"), []
    while len(merges) < 25:
        if "".join(pair := rng.choices(tokens, k=2)) not in tokens and len("".join(pair)) < 7:
            merges.append(pair)
            tokens.append("".join(pair))
    for _ in range(3):
        merges.insert(rng.randrange(25), merges.pop(rng.randrange(25)))
    vocab = {token: index for index, token in enumerate([*tokens, "<unk>"])}
    library = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, list(map(tuple, merges)), unk_token="<unk>"))
    library.decoder = decoders.Fuse()
    library.save(str(tmp_path / "tokenizer.json"))
    ours, texts = Tokenizer.load(tmp_path), ["".join(rng.choices("abc", k=rng.randrange(14))) for _ in range(1000)]
    assert ours.model.engine_name == "beam_tok"
    assert ours.encode_batch(texts) == [row.ids for row in library.encode_batch(texts)]
