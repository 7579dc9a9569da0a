"""The same job on other runners gives the same tokenizer and the same rows."""

import os
import re
import subprocess
import sys
import zipfile

import pytest
from conftest import provided
from jobs import (
    SAMPLE,
    SEPARATE_PROCESSES,
    cli,
    command,
    error_of,
    free_port,
    json_in,
    rows_of,
    serving,
    wait_for,
    write_jsonl,
)
from random_text import phrases

from beam_tok import make_pipeline
from beam_tok.transforms._beam.shipping import pack_wheel

# Beam's own entry point for this listens on every interface.
WORKER_POOL = """
import sys
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer as Pool
Pool.start(use_process=True, port=int(sys.argv[1]), host="localhost")[1].wait_for_termination()
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Arguments for a job of several rounds and a file of several slices, and a check of its output."""
    folder = tmp_path_factory.mktemp("runners")
    records = ({"text": text, "kind": len(text) % 3, "pad": " " * 800} for text in phrases(1, 3000))
    args = ["run", write_jsonl(folder / "in.jsonl", records), SAMPLE, "--max-memory", "300K", "--merges", 200]
    args += ["--keep-column", "kind"]
    assert len(command(*args, "-o", folder / "local")["training"]["rounds"]) > 1

    def check(output):
        for name in ("tokenizer/tokenizer.json", "tokenizer/training.json"):
            assert (output / name).read_bytes() == (folder / "local" / name).read_bytes()
        assert rows_of(output / "tokens") == rows_of(folder / "local/tokens")
        assert json_in(output / "tokens/_manifest.json") == json_in(folder / "local/tokens/_manifest.json")

    return args, check


@pytest.fixture
def prism():
    return provided("BEAM_TOK_PRISM", "the path of Beam's prism program")


@pytest.mark.parametrize("runner", [SEPARATE_PROCESSES, ["--direct_runner_bundle_repeat=1"]], ids=["apart", "twice"])
@pytest.mark.slow
def test_separate_processes_and_repeated_bundles(runner, job, tmp_path):
    args, check = job
    cli(*args, "-o", tmp_path, *runner)
    check(tmp_path)


def test_prism(prism, job, tmp_path):
    args, check = job
    cli(*args, "-o", tmp_path, "--runner=PrismRunner", f"--prism_location={prism}")
    check(tmp_path)


@pytest.mark.skipif(
    not os.environ.get("BEAM_TOK_FLINK_JAR"), reason="needs Java, and the job server in $BEAM_TOK_FLINK_JAR"
)
def test_flink(job, tmp_path):
    args, check = job
    flink = ["--runner=FlinkRunner", "--flink_master=[local]", "--parallelism=2"]
    cli(*args, "-o", tmp_path, *flink, f"--flink_job_server_jar={os.environ['BEAM_TOK_FLINK_JAR']}")
    check(tmp_path)


def test_a_job_completes_after_its_launcher_has_gone(prism, job, tmp_path):
    args, check = job
    jobs, workers = free_port(), free_port()
    pool = [sys.executable, "-c", WORKER_POOL, workers]
    with (
        serving([prism, f"--job_port={jobs}", "--serve_http=false"], jobs),
        serving(pool, workers, env=os.environ | {"PATH": os.path.dirname(sys.executable)}),  # it starts `python`
    ):
        remote = ["--runner=PortableRunner", f"--job_endpoint=localhost:{jobs}", "--environment_type=EXTERNAL"]
        remote += [f"--environment_config=localhost:{workers}", "--shared_disk", "--no_wait_until_finish"]
        result = cli(*args, "-o", tmp_path, *remote)
        assert re.search(r"job \S+ is running; it does not need this process", result.stderr)
        assert not (tmp_path / "tokens/_SUCCESS").exists()
        wait_for((tmp_path / "tokens/_SUCCESS").exists)
    check(tmp_path)


def test_a_local_path_is_refused_before_launch(tmp_path):
    remote = ["--runner=FlinkRunner", f"--flink_master=localhost:{free_port()}"]
    assert "is a local path" in error_of("run", SAMPLE, "-o", tmp_path, *remote)


def test_workers_in_containers_are_sent_the_package():
    def packages(*flags):
        pipeline = make_pipeline(["--runner=FlinkRunner", "--flink_master=localhost:1", *flags])
        return [zipfile.is_zipfile(path) for path in pipeline.options.get_all_options()["extra_packages"] or ()]

    assert packages() == [True]
    assert packages("--sdk_container_image=mine") == packages("--environment_type=LOOPBACK") == []


@pytest.mark.slow
def test_the_wheel_for_workers_installs_and_runs(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index", "--target", tmp_path / "site"]
    subprocess.run([*pip, pack_wheel(str(tmp_path))], check=True)
    program = "import beam_tok.transforms.train_bpe as module; print(module.__file__)"
    found = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path / "site", text=True)
    assert found.startswith(str(tmp_path))
