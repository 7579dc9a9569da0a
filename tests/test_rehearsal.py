"""A cluster on one machine: Prism, two pools of workers that start with Beam alone and share no disk, and MinIO."""

import contextlib
import os
import shutil
import subprocess
import sys

import pytest
from conftest import provided
from jobs import ROOT, SEPARATE_PROCESSES, free_port, serving

CHECK = [sys.executable, ROOT / "pipelines/cloud/check_cluster.py"]
# Each worker is started by `boot`, the program in Beam's worker image, which installs what the job has staged.
POOL = """
import importlib.util, sys
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer as Pool
assert not any(map(importlib.util.find_spec, ["beam_tok", "boto3", "numba"]))
pool = Pool.start(use_process=True, container_executable="/mnt/boot", port=int(sys.argv[1]), host="localhost")
pool[1].wait_for_termination()
"""
# The pool sees its own folder as /mnt, and an empty folder in place of each that the launcher uses.
ISOLATE = """
mount --bind "$1" /mnt
for own in "$2" /tmp; do mount -t tmpfs none "$own"; done
shift 2; cd /mnt; exec "$@"
"""


def start_pool(folder):
    shutil.copytree(provided("BEAM_TOK_BARE_BEAM", "a virtual environment with only Beam"), folder, symlinks=True)
    shutil.copy(provided("BEAM_TOK_BEAM_BOOT", "the boot program of Beam's Python image"), folder / "boot")
    # Prism takes all workers' ids for metrics as one series, and panics if two clash. So each pool gets its own range.
    (worker,) = folder.glob("lib/*/site-packages/apache_beam/runners/worker/sdk_worker.py")
    worker.write_text(worker.read_text().replace("_last_short_id = 0", f"_last_short_id = {ord(folder.name) << 20}"))
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "NUMBA", "AWS_ENDPOINT"))
    }
    own = {"PATH": "/mnt/bin:/usr/bin:/bin", "TMPDIR": "/tmp", "XDG_CACHE_HOME": "/tmp/cache"}
    isolated = ["unshare", "--map-root-user", "--mount", "sh", "-ec", ISOLATE, "sh", folder, ROOT]
    command = [*isolated, "python", "-c", POOL, port := free_port()]
    return port, serving(command, port, env=kept | own | {"RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT": "1"})


def test_the_rehearsal(minio, tmp_path):
    prism, jobs = provided("BEAM_TOK_PRISM", "the path of Beam's prism program"), free_port()
    ports, pools = zip(*(start_pool(tmp_path / name) for name in "ab"), strict=True)
    with contextlib.ExitStack() as stack:
        for server in (serving([prism, f"--job_port={jobs}", "--serve_http=false"], jobs), *pools):
            stack.enter_context(server)
        options = ["--runner=two_pools.TwoPoolRunner", f"--job_endpoint=localhost:{jobs}", f"--s3_endpoint_url={minio}"]
        options += ["--environment_type=EXTERNAL", f"--environment_config=localhost:{ports[0]}"]
        environment = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "SECOND_POOL": f"localhost:{ports[1]}"}
        result = subprocess.run(
            [*CHECK, "s3://bucket", *options], env=environment, capture_output=True, text=True, timeout=1500
        )
    assert result.returncode == 0 and result.stdout.count("ok: ") == 3, result.stderr
    for name in "ab":  # Each pool has installed the package, and has compiled kernels to do some of the work.
        assert list((tmp_path / name).glob("lib/*/site-packages/beam_tok/*/__pycache__/*.nbi"))


@pytest.mark.slow
def test_the_images_warm_up_leaves_a_job_nothing_to_compile(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    subprocess.run([sys.executable, ROOT / "pipelines/cloud/warm_up.py"], env=environment, check=True)
    compiled = set((tmp_path / "kernels").rglob("*.nbc"))
    subprocess.run([*CHECK, tmp_path, *SEPARATE_PROCESSES], env=environment, check=True)
    assert compiled and set((tmp_path / "kernels").rglob("*.nbc")) == compiled
