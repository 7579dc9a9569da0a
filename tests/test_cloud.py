"""S3 and Dataflow, against a server on loopback. Nothing here may look for real credentials or services."""

import os
import subprocess

import pyarrow.fs
import pytest
from conftest import provided
from jobs import SAMPLE, cli, command, error_of, free_port, json_in, rows_of, serving
from random_text import phrases
from test_finding import GLOBS, TREE


@pytest.fixture(scope="module")
def cloud():
    """Settings for `cli`, and the store as Arrow sees it."""
    python, port = provided("BEAM_TOK_CLOUD_PYTHON", "a Python with beam_tok[aws,gcp] and moto[server]"), free_port()
    here = f"127.0.0.1:{port}"
    environment = {
        **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy"),
        **dict.fromkeys(("AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST"), f"http://{here}"),
        **dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"), here),
        **dict.fromkeys(("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"), "true"),
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        with serving([python, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], port):
            store = pyarrow.fs.S3FileSystem(
                endpoint_override=f"http://{here}", region="us-east-1", allow_bucket_creation=True
            )
            store.create_dir("bucket")
            pyarrow.fs.copy_files(SAMPLE, "bucket/in [1]", destination_filesystem=store)
            yield python, store, here


def test_everything_works_on_s3(cloud, tmp_path):
    python, store, _ = cloud
    cli("count", "s3://bucket/in [1]", "-o", "s3://bucket/counts", python=python)
    cli("train", "s3://bucket/counts", "-o", "s3://bucket/out/tokenizer", python=python)
    assert "3 new" in cli("run", "s3://bucket/in [1]", "-o", "s3://bucket/out", python=python).stdout
    assert "nothing to encode" in cli("run", "s3://bucket/in [[]1]/*", "-o", "s3://bucket/out", python=python).stdout
    decoded = cli("decode", "s3://bucket/out/tokens", "-t", "s3://bucket/out/tokenizer", python=python).stdout

    for file in store.get_file_info(pyarrow.fs.FileSelector("bucket/out", recursive=True)):
        if file.is_file:
            (copy := tmp_path / file.path).parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(store.open_input_stream(file.path).read())
    command("run", SAMPLE, "-o", tmp_path / "local")
    local, remote = tmp_path / "local", tmp_path / "bucket/out"
    assert json_in(remote / "tokenizer/training.json") == json_in(local / "tokenizer/training.json")
    ids = [sorted(row["token_ids"] for row in rows_of(folder / "tokens")) for folder in (local, remote)]
    assert ids[0] == ids[1] and len(decoded.splitlines()) == len(ids[0])
    assert (remote / "tokens/_SUCCESS").exists() and not (remote / "tokens/_tmp").exists()
    assert "3 shards" in cli("verify", "s3://bucket/out/tokens", "--repair", python=python).stdout
    assert "does not exist" in error_of("train", "s3://bucket/nowhere", "-o", tmp_path / "t", python=python)


def test_globs_mean_what_they_do_on_a_disk(cloud):
    python, store, _ = cloud
    for name in TREE:
        with store.open_output_stream(f"bucket/tree [1]/{name}") as file:
            file.write(b"a")
    program = (
        "import sys; from beam_tok.corpus.finding import find_files\n"
        "for glob in sys.argv[1:]: print(*sorted(f.path.split('/')[-1][0] for f in find_files(glob).files), sep='')"
    )
    globs = [f"s3://bucket/tree [1]/{glob}".rstrip("/") for glob in GLOBS]
    assert subprocess.check_output([python, "-c", program, *globs], text=True).split() == list(GLOBS.values())


def test_a_second_round_keeps_the_endpoint(cloud, tmp_path):
    python, store, here = cloud
    (tmp_path / "in.txt").write_text("\n".join(phrases(1, 3000)))
    train = ["train", tmp_path / "in.txt", "-o", "s3://bucket/rounds", "--max-memory", "200K", "--merges", 170]
    closed_port = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}", "AWS_MAX_ATTEMPTS": "1"}
    assert "on a sample" in cli(*train, f"--s3_endpoint_url=http://{here}", python=python, env=closed_port).stdout
    assert store.get_file_info("bucket/rounds/tokenizer.json").is_file


# Runs a command, and keeps what Dataflow would have been sent.
DRY_RUN = """
import base64, bz2, pathlib, sys
from apache_beam.portability.api import beam_runner_api_pb2 as api
from apache_beam.runners.dataflow.internal import apiclient
from beam_tok.cli.main import main

folder, make_job = pathlib.Path(sys.argv.pop(1)), apiclient.Job.__init__

def keep(job, options, graph):
    (folder / "graph").write_bytes(graph.SerializeToString())
    steps = (step.spec.payload for step in graph.components.transforms.values() if "pardo" in step.spec.urn)
    pickles = (bz2.decompress(base64.b64decode(api.ParDoPayload.FromString(step).do_fn.payload)) for step in steps)
    (folder / "steps").write_bytes(b"".join(pickles))
    make_job(job, options, graph)

apiclient.Job.__init__ = keep
main()
"""


def dataflow(cloud, folder, *args):
    python, _, here = cloud
    (temp := folder / "launcher-temp").mkdir(parents=True)
    offline = ["--runner=DataflowRunner", "--dry_run=True", "--no_auth", "--project=p-test", "--region=us-central1"]
    offline += [f"--dataflow_endpoint=http://{here.replace('127.0.0.1', 'localhost')}", f"--temp_location={folder}"]
    run = [python, "-c", DRY_RUN, folder, "run", *args, *offline]
    return subprocess.run(run, env=os.environ | {"TMPDIR": str(temp)}, capture_output=True, text=True).stderr


def test_a_dataflow_graph_is_small_for_any_number_of_shards(cloud, tmp_path):
    sizes = []
    for number in (1, 100_000):
        (corpus := tmp_path / f"in{number:06}").mkdir()
        for shard in range(number):
            os.close(os.open(corpus / f"{shard}.txt", os.O_CREAT))
        job = tmp_path / f"job{number:06}"
        assert "built, but not started" in dataflow(cloud, job, corpus, "-o", tmp_path / "out", "--shared_disk")
        sizes.append((job / "graph").stat().st_size)
    assert sizes[1] < 1.01 * sizes[0] < 5_000_000


def test_a_dataflow_job_needs_nothing_from_this_machine(cloud, tmp_path):
    assert "is a local path" in dataflow(cloud, tmp_path / "local", SAMPLE, "-o", "s3://bucket/o")
    assert "built, but not started" in dataflow(cloud, tmp_path, "s3://bucket/in [1]", "-o", "s3://bucket/o")
    assert b"-py3-none-any.whl" in (tmp_path / "graph").read_bytes()
    steps = (tmp_path / "steps").read_bytes()
    assert b"s3://bucket/o/tokens/_tmp/" in steps and b"launcher-temp" not in steps
