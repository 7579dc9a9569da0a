"""The output, in the tools that users take it to."""

import json
import os
import runpy
import subprocess
import sys

import apache_beam as beam
import pytest
from conftest import provided
from jobs import ROOT, SAMPLE, collect, command, rows_of, sample_texts, write_jsonl

from beam_tok import Tokenizer

# The libraries would otherwise look online for local files, and keep copies in the home folder.
OFFLINE = {"HF_DATASETS_OFFLINE": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hand-off")
    os.environ.update(OFFLINE, HF_DATASETS_CACHE=str(folder / "cache"))
    more = write_jsonl(folder / "more.jsonl", [{"text": ""}, {"text": None}, {"text": "Ω <pad> " * 20_000}])
    names = ["--unk-token", "[?]", "--bos-token", "<s>", "--eos-token", "</s>", "--pad-token", "<pad>"]
    command("run", SAMPLE, more, "-o", folder, "--max-reject-rate", 0.5, "--specials", "text", *names)
    (folder / "tokens/_tmp/killed").mkdir(parents=True)
    (folder / "tokens/_tmp/killed/half-parquet").write_bytes(b"PAR1")
    assert list((folder / "tokens/_rejected").iterdir())
    return folder


def by_datasets(folder):
    import datasets

    return datasets.load_dataset("parquet", data_files=f"{folder}/*.parquet", split="train").to_list()


def by_duckdb(folder):
    import duckdb

    rows = duckdb.read_parquet(f"{folder}/*.parquet")
    return [dict(zip(rows.columns, row, strict=True)) for row in rows.fetchall()]


def by_polars(folder):
    import polars

    return polars.read_parquet(f"{folder}/*.parquet").to_dicts()


def by_pandas(folder):
    import pandas

    return [row | {"token_ids": list(row["token_ids"])} for row in pandas.read_parquet(folder).to_dict("records")]


def by_beam(folder):
    return collect(lambda pipeline: pipeline | beam.io.ReadFromParquet(f"{folder}/*.parquet"))


def by_duckdb_1_4(folder):
    program = (
        "import duckdb, json, sys; assert duckdb.__version__.startswith('1.4.');"
        "rows = duckdb.read_parquet(sys.argv[1] + '/*.parquet');"
        "json.dump([dict(zip(rows.columns, row)) for row in rows.fetchall()], sys.stdout)"
    )
    environment = os.environ | {"PYTHONPATH": provided("BEAM_TOK_DUCKDB_1_4", "a folder with duckdb 1.4")}
    return json.loads(subprocess.check_output([sys.executable, "-c", program, folder], env=environment))


def by_spark_3_5(folder):
    return by_spark(folder, "BEAM_TOK_PYSPARK_3", JAVA_HOME=provided("BEAM_TOK_JAVA_17", "the folder of Java 17"))


def by_spark(folder, variable="BEAM_TOK_PYSPARK", **settings):
    program = (
        "import sys; from pyspark.sql import SparkSession;"
        "spark = SparkSession.builder.master('local[1]').config('spark.ui.enabled', 'false').getOrCreate();"
        "print(*spark.read.parquet(sys.argv[1]).toJSON().collect(), sep='\\n')"
    )
    environment = os.environ | settings | {"PYTHONPATH": provided(variable, "Java, and a folder with pyspark")}
    environment["SPARK_LOCAL_IP"] = "127.0.0.1"
    lines = subprocess.check_output([sys.executable, "-c", program, folder], env=environment).splitlines()
    return [json.loads(line) for line in lines if line.startswith(b"{")]


@pytest.mark.parametrize(
    "read", [by_datasets, by_duckdb, by_polars, by_pandas, by_beam, by_spark, by_spark_3_5, by_duckdb_1_4]
)
def test_every_reader_gets_the_same_rows(read, out):
    assert sorted(read(out / "tokens"), key=lambda row: (row["source"], row["id"])) == rows_of(out / "tokens")


def test_transformers_decodes_and_knows_the_special_tokens(out):
    from transformers import AutoTokenizer

    theirs, ours = AutoTokenizer.from_pretrained(out / "tokenizer"), Tokenizer.load(out / "tokenizer")
    assert [theirs.unk_token, theirs.bos_token, theirs.eos_token, theirs.pad_token] == ["[?]", "<s>", "</s>", "<pad>"]
    assert [theirs.unk_token_id, theirs.bos_token_id, theirs.eos_token_id, theirs.pad_token_id] == [0, 1, 2, 3]
    assert len(theirs) == ours.vocab_size
    decoded = theirs.batch_decode([row["token_ids"] for row in rows_of(out / "tokens")])
    assert set(sample_texts()) < set(decoded)
    assert theirs(["</s>", ""], padding=True)["input_ids"] == [[2], [3]]


def test_the_padded_batches_example(out):
    batches = runpy.run_path(str(ROOT / "pipelines/padded_batches.py"))["padded_batches"](
        out / "tokenizer", out / "tokens"
    )
    rows = [
        ids[mask == 1].tolist() for b in batches for ids, mask in zip(b["input_ids"], b["attention_mask"], strict=True)
    ]
    assert sorted(rows) == sorted([*row["token_ids"], 2] for row in rows_of(out / "tokens"))


@pytest.mark.slow
def test_the_yaml_example(tmp_path):
    variables = json.dumps({"corpus": str(SAMPLE), "output": str(tmp_path)})
    pipeline = [f"--yaml_pipeline_file={ROOT}/pipelines/train_and_encode.yaml", f"--jinja_variables={variables}"]
    subprocess.run([sys.executable, "-m", "apache_beam.yaml.main", *pipeline], check=True, cwd=tmp_path)
    tokenizer = Tokenizer.load(tmp_path / "tokenizer")
    decoded = sorted(tokenizer.decode(row["token_ids"]) for row in rows_of(tmp_path / "tokens"))
    assert decoded == sorted(text for text in sample_texts() if len(text) >= 30)
