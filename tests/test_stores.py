"""The same storage tests on a local disk, on MinIO, on a GCS emulator, and on one of Beam's other file systems."""

import importlib.util
import io
import ntpath
import os
import random
import time
import uuid
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
import servers
from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.filesystems import FileSystems
from apache_beam.io.localfilesystem import LocalFileSystem
from conftest import need
from jobs import SAMPLE, cli, command, error_of, rows_of
from random_text import phrases
from test_finding import GLOBS, TREE

from beam_tok import BeamTokError, storage, stores
from beam_tok.corpus.finding import find_files
from beam_tok.dataset import ledger
from beam_tok.stores import reader


class OtherFileSystem(LocalFileSystem):
    """The local disk under the scheme other://, standing in for HDFS and Azure."""

    @classmethod
    def scheme(cls):
        return "other"

    def exists(self, path):
        return os.path.isfile(local(path))

    def metadata(self, path):
        return FileMetadata(path, os.path.getsize(local(path)), os.stat(local(path)).st_ctime)

    def has_dirs(self):
        return False

    def _list(self, prefix):
        found = (
            f"other://disk{folder}/{name}"
            for folder, _, names in os.walk(os.path.dirname(local(prefix)))
            for name in names
        )
        return [self.metadata(path) for path in found if path.startswith(prefix)]

    def create(self, path, **settings):
        return super().create(local(path), **settings)

    def open(self, path, **settings):
        return super().open(local(path), **settings)

    def copy(self, sources, targets):
        super().copy(list(map(local, sources)), list(map(local, targets)))

    def delete(self, paths):
        for path in paths:
            os.remove(local(path))


def local(path):
    return path.removeprefix("other://disk")


@pytest.fixture(scope="module")
def gcs():
    need(importlib.util.find_spec("gcp_storage_emulator"), "needs gcp-storage-emulator; .ci/run installs it")
    with servers.gcs_emulator() as address:
        yield address


def connect(monkeypatch, variable, address):
    """Make this process, and any that it starts, use a new client for this address."""
    monkeypatch.setenv(variable, address)
    FileSystems.set_options(None)
    stores._stores.clear()
    if variable == "AWS_ENDPOINT_URL":
        importlib.import_module("beam_tok.stores.s3")._connect.cache_clear()


@pytest.fixture
def s3(minio, monkeypatch):
    connect(monkeypatch, "AWS_ENDPOINT_URL", minio)
    return f"s3://bucket/{uuid.uuid4().hex} [1]"


@pytest.fixture(params=["disk", "s3", "gs", "other"])
def root(request, tmp_path, monkeypatch):
    if request.param == "gs":
        connect(monkeypatch, "STORAGE_EMULATOR_HOST", request.getfixturevalue("gcs"))
        return f"gs://bucket/{uuid.uuid4().hex} [1]"
    if request.param == "s3":
        return request.getfixturevalue("s3")
    return str(tmp_path) if request.param == "disk" else f"other://disk{tmp_path}"


def upload(folder, source=SAMPLE):
    for path in source.iterdir():
        storage.write(f"{folder}/{path.name}", path.read_bytes())
    return folder


def ids_in(dataset):
    parts = [name for name in ledger.list_parts(dataset) if name.endswith(".parquet")]
    tables = (pq.read_table(io.BytesIO(storage.read(f"{dataset}/{name}"))) for name in parts)
    return sorted(ids for table in tables for ids in table["token_ids"].to_pylist())


def test_files(root, monkeypatch):
    monkeypatch.setattr(reader, "_FIRST_RANGE", 1000)
    monkeypatch.setattr(reader, "_LARGEST_RANGE", 9000)
    path, data, rng = f"{root}/ก b+c%20/a.gz", random.Random(0).randbytes(100_000), random.Random(1)
    assert (storage.read(path), storage.describe(path), storage.is_folder(f"{root}/ก b+c%20")) == (None, None, False)
    assert storage.write(path, data, replace=False) is not None and storage.is_folder(f"{root}/ก b+c%20")
    if not root.startswith("gs:"):  # The emulator ignores the conditions on a write.
        assert storage.write(path, b"later", replace=False) is None
    assert storage.read(path) == data
    (listed,) = storage.walk(root)
    assert (listed.path, listed.size, listed.stamp) == (path, len(data), storage.describe(path).stamp)
    with storage.open_to_read(path) as file:
        assert file.read() == data
        for start, size in ((rng.randrange(101_000), rng.randrange(40_000)) for _ in range(20)):
            file.seek(start)
            assert file.read(size) == data[start : start + size]
    storage.move(path, f"{root}/moved")
    storage.write(f"{root}/empty", b"")
    assert sorted((file.path, file.size) for file in storage.files_in(root)) == [
        (f"{root}/empty", 0),
        (f"{root}/moved", 100_000),
    ]
    storage.remove([f"{root}/moved", f"{root}/empty", f"{root}/never there"])
    assert list(storage.walk(root)) == []


def test_globs(root):
    for name in TREE:
        storage.write(f"{root}/{name}", b"a")
    for glob, wanted in GLOBS.items():
        assert (
            "".join(sorted(storage.name_of(f.path)[0] for f in find_files(f"{root}/{glob}".rstrip("/")).files))
            == wanted
        )


def test_a_whole_job(root, tmp_path):
    run = ["run", upload(f"{root}/in"), "--eos", "--prune", "-o"]
    assert len(command(*run, f"{root}/out")["plan"]["new"]) == 3
    assert command(*run, f"{root}/out")["plan"]["unchanged"] == 3
    time.sleep(1.1)  # A file system that has no versions may keep time in seconds.
    storage.write(f"{root}/in/th.txt", storage.read(f"{root}/in/th.txt").replace("ก".encode(), "ข".encode()))
    storage.remove([f"{root}/in/ko.txt"])
    plan = command(*run, f"{root}/out")["plan"]
    assert (plan["changed"], plan["pruned"]) == ([f"{root}/in/th.txt"], [f"{root}/in/ko.txt"])
    command("encode", f"{root}/in", "-t", f"{root}/out/tokenizer", "--eos", "-o", tmp_path / "local")
    assert ids_in(f"{root}/out/tokens") == sorted(row["token_ids"] for row in rows_of(tmp_path / "local"))
    assert command("verify", f"{root}/out/tokens", "--repair")["verified"]["shards"] == 2
    assert list(storage.walk(f"{root}/out/tokens/_tmp")) == []
    exports = [
        command("export", dataset, "-o", f"{dataset}-export", "--to", "megatron", "--shuffle", 1)["export"]["splits"]
        for dataset in (f"{root}/out/tokens", tmp_path / "local")
    ]
    assert exports[0] == exports[1]


@pytest.mark.slow
def test_a_rerun_in_another_time_zone_reads_no_input(gcs, tokenizer_folder, tmp_path, monkeypatch):
    connect(monkeypatch, "STORAGE_EMULATOR_HOST", gcs)
    encode = ["encode", upload("gs://bucket/zones"), "-t", tokenizer_folder, "-o", tmp_path]
    cli(*encode, env={"TZ": "UTC0"})
    with servers.proxy(gcs) as (address, requests):
        cli(*encode, env={"TZ": "AAA-1BBB,J1,J365", "STORAGE_EMULATOR_HOST": address})
    assert requests and not [path for _, path in requests if "alt=media" in path]


def test_an_object_that_is_replaced_while_it_is_read(s3):
    storage.write(f"{s3}/a", b"1" * 3_000_000)
    with storage.open_to_read(f"{s3}/a") as file, pytest.raises(BeamTokError, match="changed while"):
        file.read(1)
        storage.write(f"{s3}/a", b"2" * 3_000_000)
        file.read()


def test_an_unreadable_object_fails_alone_and_by_name(s3, minio, tokenizer_folder, monkeypatch):
    encode = ["encode", upload(f"{s3}/in"), "-t", tokenizer_folder, "-o", f"{s3}/out"]
    with servers.proxy(minio, lambda _method, path: 403 if path.endswith("ko.txt") else None) as (address, _):
        connect(monkeypatch, "AWS_ENDPOINT_URL", address)
        with pytest.raises(BeamTokError, match=r"/in/ko\.txt: it cannot be read.*403"):
            command(*encode)
    connect(monkeypatch, "AWS_ENDPOINT_URL", minio)
    plan = command(*encode)["plan"]
    assert (plan["unchanged"], plan["new"]) == (2, [f"{s3}/in/ko.txt"])


def test_a_run_outlasts_a_bad_network(s3, minio, tmp_path, monkeypatch):
    rng, run = random.Random(0), ["run", upload(f"{s3}/in"), "-o"]
    command(*run, tmp_path)
    monkeypatch.setattr(time, "sleep", lambda _seconds: None)
    with servers.proxy(minio, lambda _method, _path: rng.choice([503, "drop", "cut", *[None] * 9])) as (address, _):
        connect(monkeypatch, "AWS_ENDPOINT_URL", address)
        command(*run, f"{s3}/out")
        assert command("verify", f"{s3}/out/tokens")["verified"]["has_success"]
        assert ids_in(f"{s3}/out/tokens") == ids_in(str(tmp_path / "tokens"))


def test_requests_for_new_shards_and_for_nothing_to_do(s3, minio, tokenizer_folder, monkeypatch):
    with servers.proxy(minio) as (address, requests):
        connect(monkeypatch, "AWS_ENDPOINT_URL", address)

        def requests_to_add(numbers):
            for number in numbers:
                storage.write(f"{s3}/in/{number}/a.txt", f"text {number}".encode())
            requests.clear()
            assert len(command("encode", f"{s3}/in", "-t", tokenizer_folder, "-o", f"{s3}/out")["plan"]["new"]) == len(
                numbers
            )
            return len(requests)

        assert requests_to_add(range(60)) <= 8 * 60
        assert requests_to_add(()) < 25
        storage.write(f"{s3}/out/_shards/_cache.json", b"damaged")
        assert requests_to_add(()) > 60 and requests_to_add(()) < 25


@pytest.mark.slow
def test_beams_s3_options_reach_every_round(s3, minio, tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(phrases(1, 3000)))
    train = ["train", tmp_path / "in.txt", "-o", f"{s3}/rounds", "--max-memory", "200K", "--merges", 170]
    closed_port = {"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_MAX_ATTEMPTS": "1"}
    assert "s3://bucket" in error_of(*train, env=closed_port)
    assert "on a sample" in cli(*train, f"--s3_endpoint_url={minio}", env=closed_port).stdout
    assert storage.describe(f"{s3}/rounds/tokenizer.json")


def test_paths_and_times_as_windows_gives_them(monkeypatch):
    times = {"st_mode": 0o100644, "st_size": 1, "st_ctime": 9, "st_ctime_ns": 9, "st_mtime": 1, "st_mtime_ns": 1}
    part = f"part-{'0' * 16}-{'0' * 12}-00000-of-00001.jsonl"
    path = SimpleNamespace(realpath=ntpath.normpath, expanduser=str)
    walk = lambda folder, **_settings: [(ntpath.normpath(folder), [], [part] * folder.endswith("_rejected"))]  # noqa: E731
    monkeypatch.setattr(storage, "_IS_WINDOWS", True)
    monkeypatch.setattr(
        storage, "os", SimpleNamespace(fspath=str, path=path, walk=walk, stat=lambda _: SimpleNamespace(**times))
    )
    assert list(ledger.list_parts(storage.canonical("C:\\data\\out"))) == [f"_rejected/{part}"]
    before = storage.describe("C:/a.txt").stamp
    times |= {"st_mtime": 2, "st_mtime_ns": 2}
    assert storage.describe("C:/a.txt").stamp != before
