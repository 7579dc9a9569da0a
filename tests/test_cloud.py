"""What Dataflow and Flink would be sent. Neither is contacted: the only server here is a stand-in on loopback."""

import io
import json
import os
import subprocess
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import apache_beam as beam
import pytest
from apache_beam.portability.api import beam_runner_api_pb2 as api
from conftest import provided
from jobs import SAMPLE, cli, error_of
from test_streaming import events

from beam_tok import BeamTokError, Encode, ReadCorpus, TrainBpe, WriteTokens, make_pipeline
from beam_tok.transforms._beam.runners import needs_launcher


@pytest.fixture(scope="module")
def cloud(minio):
    python = provided("BEAM_TOK_CLOUD_PYTHON", "a Python with beam_tok[aws,gcp]")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", minio)
        upload = "import sys; from beam_tok import storage; storage.write(sys.argv[1], b'a')"
        subprocess.run([python, "-c", upload, "s3://bucket/in [1]/a.txt"], check=True)
        yield python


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
    (temp := folder / "launcher-temp").mkdir(parents=True)
    offline = ["--runner=DataflowRunner", "--dry_run=True", "--no_auth", "--project=p-test", "--region=us-central1"]
    offline += ["--dataflow_endpoint=http://localhost:1", f"--temp_location={folder}"]
    run = [cloud, "-c", DRY_RUN, folder, "run", *args, *offline]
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


@pytest.fixture
def flink():
    """Yields the address of a stand-in for Flink's REST API, and the paths and bodies that were posted to it."""
    posted = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            self.do_GET()

        def do_GET(self):
            reply = {"filename": "a/job.jar", "jobid": "1", "status": {"id": "IN_PROGRESS"}}
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(reply).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", posted
        server.shutdown()


def test_a_flink_job_is_submitted_whole_before_the_launcher_leaves(cloud, flink, tmp_path):
    address, posted = flink
    zipfile.ZipFile(tmp_path / "server.jar", "w").close()
    options = ["--runner=FlinkRunner", f"--flink_master={address}", f"--flink_job_server_jar={tmp_path}/server.jar"]
    options += ["--checkpointing_interval=5000", "--number_of_execution_retries", "3", "--no_wait_until_finish"]
    printed = cli("run", "s3://bucket/in [1]", "-o", "s3://bucket/flink", *options, "--json", python=cloud).stdout
    assert json.loads(printed)["status"] == "submitted"
    assert [path for path, _ in posted] == ["/v1/jars/upload", "/v1/jars/job.jar/run"]
    jar = zipfile.ZipFile(io.BytesIO(posted[0][1]))
    sent = json.loads(jar.read(next(name for name in jar.namelist() if name.endswith("pipeline-options.json"))))
    assert [sent[f"beam:option:{name}:v1"] for name in ("checkpointing_interval", "number_of_execution_retries")] == [
        "5000",
        "3",
    ]
    (wheel,) = (data for data in map(jar.read, jar.namelist()) if zipfile.is_zipfile(io.BytesIO(data)))
    assert "apache-beam[aws]" in needs_of(io.BytesIO(wheel))


def needs_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        about = archive.read(next(name for name in archive.namelist() if name.endswith("METADATA"))).decode()
    return " ".join(line for line in about.splitlines() if line.startswith("Requires-Dist") and "extra ==" not in line)


REMOTE_FLINK = ["--runner=FlinkRunner", "--flink_master=127.0.0.1:1", "--shared_disk"]


def test_workers_get_only_the_extras_that_the_job_needs():
    pipeline = make_pipeline(REMOTE_FLINK)
    _ = pipeline | ReadCorpus("gs://bucket/in") | TrainBpe(analysers=["thai"])
    needs = needs_of(*pipeline.options.get_all_options()["extra_packages"])
    assert [name in needs for name in ("[gcp]", "pythainlp", "[aws]", "kiwipiepy")] == [True, True, False, False]


@pytest.mark.parametrize(
    ("flags", "is_needed"),
    [([], False), (["--artifacts_dir=/shared"], True), (["--job_endpoint=127.0.0.1:1"], False)],
)
def test_the_launcher_stays_for_a_job_server_that_it_started(flags, is_needed):
    assert needs_launcher(make_pipeline([*REMOTE_FLINK, *flags])) == is_needed


def test_misspelt_options_are_still_refused(tmp_path):
    assert "--vocab-size" in error_of("train", SAMPLE, "-o", tmp_path, *REMOTE_FLINK, "--vocab_size=9", code=2)
    for flags in ([*REMOTE_FLINK, "--flink_mastr=a"], ["--checkpointing_interval=1"]):
        with pytest.raises(BeamTokError, match="no such option"):
            make_pipeline(flags)


@pytest.mark.parametrize("flags", [[], ["--checkpointing_interval=5000"]])
def test_flink_is_asked_to_checkpoint_a_pane_before_it_is_published(flags, tokenizer, tmp_path):
    pipeline = make_pipeline([*REMOTE_FLINK, "--streaming", *flags])
    _ = (
        pipeline
        | events({"a": 1})
        | beam.WindowInto(beam.window.FixedWindows(9))
        | Encode(tokenizer)
        | WriteTokens(tmp_path)
    )
    graph = pipeline.to_runner_api()
    steps = [step for step in graph.components.transforms.values() if "pardo" in step.spec.urn]
    stable = [
        step.unique_name for step in steps if api.ParDoPayload.FromString(step.spec.payload).requires_stable_input
    ]
    assert stable == ["WriteTokens/Publish"] * len(flags)
    assert any("stable_input" in requirement for requirement in graph.requirements) == bool(flags)
