"""What release 0.1.0 (commit db65d84) stored must open whole, and be carried on with."""

import gzip
import json
import shutil

import pyarrow.parquet as pq
import pytest
import tokenizers
from conftest import provided
from jobs import SAMPLE, cli, command, json_in, rows_of, sample_texts, write_jsonl

from beam_tok import BeamTokError, Tokenizer

MODELS = {"bpe": "--byte-fallback", "ngram": "--model ngram", "word": "--model word --eos-token </s>"}


@pytest.fixture(scope="module")
def old():
    """Runs the released command line."""
    environment = {"PYTHONPATH": provided("BEAM_TOK_FIRST_RELEASE", "a folder with beam_tok 0.1.0 installed")}
    assert "0.1.0" in cli("--version", env=environment, cwd="/").stdout
    return lambda *args, **checks: cli(*args, env=environment, cwd="/", **checks)


@pytest.fixture(scope="module")
def stored(old, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    old("count", SAMPLE, "-o", folder / "counts")
    for model, flags in MODELS.items():
        old("train", folder / "counts", "-o", folder / model, *flags.split())
    return folder


@pytest.mark.parametrize("model", MODELS)
def test_tokenizers_keep_their_ids_and_fingerprint_through_the_upgrade(model, old, stored, tmp_path):
    folder = shutil.copytree(stored / model, tmp_path / "tokenizer")
    old("encode", SAMPLE, "-t", folder, "-o", tmp_path / "old", "--eos")
    fingerprint = json_in(folder / "training.json")["fingerprint"]
    for attempt in ("as stored", "upgraded"):
        command("encode", SAMPLE, "-t", folder, "-o", tmp_path / attempt, "--eos")
        assert rows_of(tmp_path / attempt) == rows_of(tmp_path / "old")
        assert Tokenizer.load(folder).fingerprint == Tokenizer.load(folder).training["fingerprint"] == fingerprint
        Tokenizer.load(folder).save(folder, overwrite=True)
    if model == "bpe":
        assert tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode("<EOS>").ids == [2]
        assert "split_special_tokens" not in json_in(folder / "tokenizer_config.json")


def test_counts_train_as_their_text_does(stored, tmp_path):
    more = write_jsonl(tmp_path / "more.jsonl", [{"text": "rain rain"}])
    command("train", stored / "counts", more, "-o", tmp_path / "a")
    assert Tokenizer.load(tmp_path / "a").training["corpus"]["records"] == len(sample_texts()) + 1
    counts = shutil.copytree(stored / "counts", tmp_path / "counts")
    assert command("count", more, "-o", counts, "--overwrite")["counts"]["words"] == pq.read_table(counts).num_rows == 2


def test_old_counts_keep_their_split_and_join_new_ones(stored, tmp_path):
    command("count", write_jsonl(tmp_path / "lao.jsonl", [{"text": "ໄປ\u200bເຂົ້າ"}] * 2), "-o", tmp_path / "new")
    command("train", stored / "counts", tmp_path / "lao.jsonl", "-o", tmp_path / "old split")
    command("train", stored / "counts", tmp_path / "new", "-o", tmp_path / "new split")
    tokens = [Tokenizer.load(tmp_path / name).tokenize("ໄປ\u200bເຂົ້າ") for name in ("old split", "new split")]
    assert tokens == [["ໄປ", "\u200b", "ເຂົ້າ"], ["ໄປ", "\u200bເຂົ້າ"]]


def test_a_dataset_is_carried_on_and_repaired(old, stored, tmp_path):
    corpus, out = shutil.copytree(SAMPLE, tmp_path / "in"), tmp_path / "out"
    (corpus / "packed.txt.gz").write_bytes(gzip.compress(b"packed\n"))
    write_jsonl(corpus / "large.jsonl", [{"text": f"t{n}", "k": n, "pad": " " * 4000} for n in range(600)] + [{}])
    (tmp_path / "link").symlink_to(corpus)
    encode = ["encode", tmp_path / "link", "-t", stored / "bpe", "-o", out, "--eos", "--keep-column", "k"]
    old(*encode)
    before, rejects = rows_of(out), [path.read_bytes() for path in out.glob("_rejected/*")]
    assert command("verify", out)["verified"]["version_1_shards"] == 5
    assert command(*encode)["plan"]["unchanged"] == 5 and rows_of(out) == before
    assert "needs a newer beam_tok" in old(*encode, code=1).stderr

    chat = shutil.copytree(stored / "bpe", tmp_path / "chat")
    (chat / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<PAD>"}))
    with pytest.raises(BeamTokError, match=r"another `eos` id \(2\)"):
        command(*encode[:3], chat, *encode[4:])

    hidden = corpus.rename(tmp_path / "hidden")
    next(path for path in out.glob("_shards/*") if "large" in json_in(path)["source"]).write_text("")
    assert command("verify", out, "--repair")["repairs"]["shards_rewritten"] == 5
    assert rows_of(out) == before and [path.read_bytes() for path in out.glob("_rejected/*")] == rejects
    assert (out / "_SUCCESS").exists() and not command("verify", out)["verified"]["version_1_shards"]
    for part in out.glob("*.parquet"):
        assert "BYTE_STREAM_SPLIT" not in pq.read_metadata(part).row_group(0).column(1).encodings

    hidden.rename(corpus)
    (corpus / "packed.txt.gz").unlink()
    (corpus / "packed.txt").write_text("packed\n")
    with (corpus / "th.txt").open("a") as file:
        file.write("more\n")
    assert command(*encode)["dataset"]["totals"]["records"] == len(before) + 1


def test_verify_finds_the_two_eos_ids_that_the_release_could_mix(old, tmp_path):
    library = tokenizers.Tokenizer(tokenizers.models.WordLevel({"[UNK]": 0, "<a>": 1, "<b>": 2}, "[UNK]"))
    library.save(str(tmp_path / "tokenizer.json"))
    for name, eos in (("th.txt", "<a>"), ("ko.txt", "<b>")):
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"eos_token": eos}))
        old("encode", SAMPLE / name, "-t", tmp_path, "-o", tmp_path / "out", "--eos")
    assert (
        "another id than the dataset's EOS id" in command("verify", tmp_path / "out", code=1)["verified"]["problems"][0]
    )
