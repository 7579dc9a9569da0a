"""Worker processes give what threads give, and end with their job."""

import os
import signal
import subprocess
import sys

import pytest
from jobs import SAMPLE, command, wait_for, write_jsonl
from random_text import phrases

from beam_tok import BeamTokError
from beam_tok.jit.processes import in_processes
from beam_tok.jobs import sharing

pytestmark = pytest.mark.slow


def test_processes_write_the_same_files(tokenizer_folder, tmp_path, monkeypatch):
    large = write_jsonl(tmp_path / "two-slices.jsonl", ({"text": text, "pad": " " * 4000} for text in phrases(0, 600)))
    written = []
    for name, start in (("threads", 1e9), ("processes", -1)):
        monkeypatch.setattr(sharing, "_START_OF_PROCESS", start)
        command(
            "run",
            large,
            SAMPLE,
            "-o",
            tmp_path / name,
            "--base",
            tokenizer_folder,
            "--add",
            30,
            "--weight",
            f"{large}=50%",
        )
        files = [*(tmp_path / name).glob("tokenizer/*"), *(tmp_path / name).glob("tokens/*.*")]
        written.append({path.name: path.read_bytes() for path in files})
    assert written[0] == written[1] and len(written[0]) > 8


def fail(items):
    for item in items:
        if item == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        raise BeamTokError(item)
    return []


@pytest.mark.parametrize(("item", "error", "cause"), [("bad", BeamTokError, "bad"), ("die", OSError, "killed")])
def test_a_workers_failure_fails_the_job(item, error, cause):
    with pytest.raises(error, match=cause):
        list(in_processes(fail, [item], workers=2, prepare=int))


def test_workers_end_when_their_parent_is_killed(tmp_path):
    (program := tmp_path / "parent.py").write_text(
        "import os, time\nfrom beam_tok.jit.processes import in_processes\n"
        "def work(items):\n    yield os.getpid()\n    time.sleep(600)\n"
        "if __name__ == '__main__':\n"
        "    for pid in in_processes(work, [1], workers=1, prepare=int): print(pid, flush=True)\n"
    )
    with subprocess.Popen([sys.executable, program], stdout=subprocess.PIPE) as parent:
        worker = int(parent.stdout.readline())
        parent.kill()
    state = ["ps", "-o", "stat=", "-p", str(worker)]
    wait_for(lambda: subprocess.run(state, capture_output=True, text=True).stdout[:1] in ("", "Z"), seconds=20)
