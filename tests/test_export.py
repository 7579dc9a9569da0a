"""`export`, against a slow reference and against the trainers' own readers."""

import json
import random
import subprocess
from collections import Counter
from itertools import accumulate, chain

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import provided
from jobs import SEPARATE_PROCESSES, command, json_in, rows_of, sample_texts, write_jsonl

from beam_tok import BeamTokError, Encode, ExportTokens, UpdateDataset, WriteTokens, make_pipeline, storage
from beam_tok.dataset.export import megatron, packed, source, steps
from beam_tok.dataset.export.documents import documents_of
from beam_tok.options import ExportOptions

PACKED, MEGATRON = ["--to", "packed", "--length", 50], ["--to", "megatron"]


def add_shard(folder, number):
    rng = random.Random(number)
    texts = ["", "a duplicate", *(" ".join(rng.sample(sample_texts(), rng.randint(1, 3))) for _ in range(60))]
    write_jsonl(folder / f"{number}.jsonl", ({"id": f"{n:03}", "text": text} for n, text in enumerate(texts)))


@pytest.fixture(scope="module")
def dataset(tokenizer_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    for number in range(4):
        add_shard(folder / "in", number)
    command("encode", folder / "in", "-t", tokenizer_folder, "-o", folder / "tokens", "--eos")
    return folder / "tokens"


@pytest.fixture(autouse=True)
def small_files(monkeypatch):
    monkeypatch.setattr(megatron, "FILE_SIZE", 20_000)
    monkeypatch.setattr(packed, "FILE_TOKENS", 3000)
    monkeypatch.setattr(packed, "_GROUP_TOKENS", 700)


def tiny_buckets(monkeypatch):
    monkeypatch.setattr(steps, "BUCKET_TOKENS", 300)
    monkeypatch.setattr(source, "TASK_SIZE", 1)


def megatron_documents(folder, split="train"):
    documents = []
    for index in sorted(folder.glob(f"{split}*.idx")):
        data = index.read_bytes()
        ids = np.fromfile(index.with_suffix(".bin"), {8: np.uint16, 4: np.int32}[data[17]])
        lengths = np.frombuffer(data, np.int32, int.from_bytes(data[18:26], "little"), 34)
        documents += [tuple(own.tolist()) for own in np.split(ids, np.cumsum(lengths))[:-1]]
    return documents


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_megatron_keeps_every_document_in_order(dataset, tmp_path, monkeypatch):
    tiny_buckets(monkeypatch)
    export = command("export", dataset, "-o", tmp_path, *MEGATRON)["export"]
    assert megatron_documents(tmp_path) == [tuple(row["token_ids"]) for row in rows_of(dataset)]
    assert export["id_type"] == "uint16" and len(export["splits"]["train"]["files"]) > 2


def test_packed_rows_are_the_shuffled_documents_cut_evenly(dataset, tmp_path, monkeypatch):
    tiny_buckets(monkeypatch)
    options = ["--shuffle", 7, "--validation", 0.2]
    command("export", dataset, "-o", tmp_path / "whole", *MEGATRON, *options)
    summary = command("export", dataset, "-o", tmp_path / "packed", *PACKED, *options)["export"]
    for split in ("train", "validation"):
        documents = megatron_documents(tmp_path / "whole", split)
        ids, ends = list(chain(*documents)), set(accumulate(map(len, documents)))
        wanted = []
        for start in range(0, len(ids) - 49, 50):
            edges = [start, *(at for at in range(start + 1, start + 50) if at in ends), start + 50]
            wanted.append({"input_ids": ids[start : start + 50], "seq_lengths": np.diff(edges).tolist()})
        assert pq.read_table(sorted((tmp_path / "packed").glob(f"{split}*"))).to_pylist() == wanted
        assert summary["splits"][split]["left_over"] == len(ids) % 50


def test_a_shuffle_mixes_the_shards_and_parts_duplicates(dataset, tmp_path):
    rows, orders = rows_of(dataset), []
    for seed in (0, 1):
        command("export", dataset, "-o", tmp_path / str(seed), *MEGATRON, "--shuffle", seed)
        orders.append(megatron_documents(tmp_path / str(seed)))
        assert Counter(orders[-1]) == Counter(tuple(row["token_ids"]) for row in rows)
    assert orders[0] != orders[1]
    source_of = {tuple(row["token_ids"]): row["source"] for row in rows}
    assert len({source_of[document] for document in orders[0][:100]}) == 4
    places = [place for place, document in enumerate(orders[0]) if document == tuple(rows[1]["token_ids"])]
    assert len(places) == 4 and places[-1] - places[0] > 3


@pytest.mark.parametrize("kind", [PACKED, MEGATRON], ids=["packed", "megatron"])
@pytest.mark.parametrize("order", [[], ["--shuffle", 3]], ids=["in order", "shuffled"])
def test_the_bytes_do_not_depend_on_how_the_work_is_divided(kind, order, dataset, tmp_path, monkeypatch):
    export = ["export", dataset, *kind, *order, "--validation", 0.1, "-o"]
    command(*export, tmp_path / "a")
    tiny_buckets(monkeypatch)
    command(*export, tmp_path / "b", "--direct_num_workers=3")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_a_document_keeps_its_side_as_the_dataset_grows(dataset, tokenizer_folder, tmp_path):
    command("encode", dataset.parent / "in/0.jsonl", "-t", tokenizer_folder, "-o", tmp_path / "small", "--eos")
    for name, folder, seed in (("a", tmp_path / "small", 1), ("b", dataset, 2)):
        command("export", folder, "-o", tmp_path / name, *MEGATRON, "--validation", 0.3, "--shuffle", seed)
    before, after, train = (
        set(megatron_documents(tmp_path / n, s)) for n, s in zip("abb", ["val", "val", "tr"], strict=True)
    )
    assert before < after and not after & train and 0.2 < len(after) / len(after | train) < 0.4


def test_the_hashes_never_change():
    rows = pa.record_batch({"token_ids": [[1, 2, 3], [70_000, 0]], "source": ["a", "a"], "id": ["1", "2"]})
    documents, _ = documents_of(rows, ExportOptions(to="megatron", shuffle=1))
    assert documents.keys.tolist() == [6531433732850724050, 13689952447501334914] and documents.ids.dtype == np.int32


def test_large_ids_and_empty_documents(tokenizer, tmp_path):
    def enlarge(row):
        return row._asdict() | {"token_ids": [own + 70_000 * (row.char_count == 1) for own in row.token_ids]}

    with make_pipeline() as pipeline:
        rows = pipeline | beam.Create(["a", "", "the end"]) | Encode(tokenizer) | beam.Map(enlarge)
        _ = rows | WriteTokens(tmp_path / "tokens") | ExportTokens(tmp_path / "tokens", tmp_path / "out", to="megatron")
    index = json_in(tmp_path / "out/_export.json")
    assert (index["id_type"], index["empty_documents"]) == ("int32", 1)
    assert set(megatron_documents(tmp_path / "out")) == {
        tuple(row["token_ids"]) for row in rows_of(tmp_path / "tokens")
    } - {()}
    with pytest.raises(BeamTokError, match="`eos`"):
        command("export", tmp_path / "tokens", "-o", tmp_path / "packed", *PACKED)


def test_an_export_that_is_cut_short_does_not_look_complete(dataset, tmp_path, monkeypatch):
    export = ["export", dataset, "-o", tmp_path / "out"]
    command("export", dataset, "-o", tmp_path / "clean", *MEGATRON)
    command(*export, *PACKED)
    with pytest.raises(BeamTokError, match="`overwrite`"):
        command(*export, *MEGATRON)
    moves = iter([storage.move])
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(storage, "move", lambda *paths: next(moves)(*paths))
        command(*export, *MEGATRON, "--overwrite")
    assert not (tmp_path / "out/_SUCCESS").exists() and not list((tmp_path / "out").glob("*.parquet"))
    command(*export, *MEGATRON)
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


def test_what_an_export_refuses(dataset, tokenizer_folder, tmp_path):
    (theirs := tmp_path / "theirs").mkdir()
    (theirs / "train-00000-of-00001.parquet").write_text("not ours")
    with pytest.raises(BeamTokError, match="holds other files"):
        command("export", dataset, "-o", theirs, *PACKED, "--overwrite")
    with pytest.raises(BeamTokError, match="inside the dataset"):
        command("export", dataset, "-o", dataset / "packed", *PACKED)
    with pytest.raises(BeamTokError, match="too few"):
        command("export", dataset, "-o", tmp_path / "out", "--to", "packed", "--length", 10**7)
    command("encode", dataset.parent / "in", "-t", tokenizer_folder, "-o", tmp_path / "tokens")
    for lost, cause in (("_SUCCESS", "no _SUCCESS"), ("part-*", "missing or damaged")):
        next((tmp_path / "tokens").glob(lost)).unlink()
        with pytest.raises(BeamTokError, match=cause):
            command("export", tmp_path / "tokens", "-o", tmp_path / "out", *MEGATRON)


@pytest.mark.slow
def test_separate_workers_write_the_same_bytes(dataset, tokenizer_folder, tmp_path, monkeypatch):
    monkeypatch.undo()
    command("export", dataset, "-o", tmp_path / "local", *PACKED, "--shuffle", 1, "--validation", 0.1)
    with make_pipeline(SEPARATE_PROCESSES) as pipeline:
        written = pipeline | UpdateDataset(dataset.parent / "in", tokenizer_folder, tmp_path / "tokens", eos=True)
        _ = written | ExportTokens(
            tmp_path / "tokens", tmp_path / "out", to="packed", length=50, shuffle=1, validation=0.1
        )
    assert contents(tmp_path / "out") == contents(tmp_path / "local")


@pytest.mark.slow
def test_datasets_loads_the_packed_rows(dataset, tmp_path):
    import datasets

    splits = command("export", dataset, "-o", tmp_path / "out", *PACKED, "--validation", 0.2)["export"]["splits"]
    loaded = datasets.load_dataset("parquet", data_dir=str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))
    assert loaded.num_rows == {name: split["rows"] for name, split in splits.items()}
    assert {len(ids) for ids in loaded["train"]["input_ids"]} == {50}


READ_WITH_MEGATRON = """
import json, sys
from megatron.core.datasets.indexed_dataset import IndexedDataset
print(json.dumps([own[n].tolist() for own in map(IndexedDataset, sys.argv[1:]) for n in range(len(own))]))
"""


def test_megatron_core_reads_the_files(dataset, tmp_path):
    python = provided("BEAM_TOK_MEGATRON_PYTHON", "a Python with megatron-core")
    command("export", dataset, "-o", tmp_path, *MEGATRON)
    prefixes = [path.with_suffix("") for path in sorted(tmp_path.glob("*.idx"))]
    printed = subprocess.check_output([python, "-W", "ignore", "-c", READ_WITH_MEGATRON, *prefixes])
    assert json.loads(printed.splitlines()[-1]) == [row["token_ids"] for row in rows_of(dataset)]
