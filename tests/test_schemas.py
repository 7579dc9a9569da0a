"""Real output, held against `schemas/`."""

import json

import jsonschema
import pyarrow.parquet as pq
import pytest
from jobs import ROOT, SAMPLE, command, json_in, write_jsonl

FILES = {
    "training": "*/training.json",
    "model": "*/model.json",
    "counts": "*/_counts.json",
    "dataset": "*/_dataset.json",
    "marker": "*/_shards/*",
    "manifest": "*/_manifest.json",
    "export": "*/_export.json",
    "reject": "*/_rejected/*",
    "success": "*/_SUCCESS",
}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schemas")
    command("count", SAMPLE, "-o", folder / "counts")
    command("train", folder / "counts", "-o", folder / "bpe", "--merges", 50, "--weight", f"{folder}/counts=2")
    for model in ("ngram", "word"):
        command("train", SAMPLE, "-o", folder / model, "--model", model, "--vocab-size", "auto")
    odd = write_jsonl(folder / "odd.jsonl", [{"text": "Ωmega", "year": 1999}, {"text": None}])
    options = ["--keep-column", "year", "--max-reject-rate", 1, "--max-unk-rate", 0, "--eos"]
    command("encode", SAMPLE, odd, "-t", folder / "bpe", "-o", folder / "tokens", *options, code=3)
    command("export", folder / "tokens", "-o", folder / "export", "--to", "packed", "--length", 9, "--validation", 0.5)
    return folder


def test_every_schema_is_checked():
    assert {path.name.split(".")[0] for path in (ROOT / "schemas").iterdir()} == {*FILES, "tokens"}


@pytest.mark.parametrize("name", FILES)
def test_stored_files_match_their_schema(name, out):
    lines = [line for path in out.glob(FILES[name]) for line in path.read_bytes().splitlines(keepends=True)]
    assert lines
    for line in lines:
        content = line.decode() if name == "success" else json.loads(line)
        jsonschema.validate(content, json_in(ROOT / f"schemas/{name}.schema.json"))


def test_parquet_matches_its_description(out):
    described = json_in(ROOT / "schemas/tokens.parquet.json")
    stored = pq.read_schema(next(out.glob("tokens/*.parquet")))
    columns = [(column["name"], column["type"]) for column in described["columns"]]
    assert [(field.name, str(field.type)) for field in stored] == [*columns, ("year", "int64")]
    fingerprint = json_in(out / "bpe/training.json")["fingerprint"]
    metadata = {name.decode(): value.decode() for name, value in stored.metadata.items()}
    assert metadata == described["metadata"] | {"beam_tok.tokenizer": fingerprint}
