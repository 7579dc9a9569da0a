"""Installed as users install it, and run from outside the checkout."""

import inspect
import os
import subprocess
import sys

import pytest
from conftest import need
from jobs import ROOT, SAMPLE, cli, rows_of, sample_texts

import beam_tok
from beam_tok import __version__


@pytest.mark.parametrize("how", ["a wheel", "git"])
def test_an_installed_package_runs_where_it_cannot_write(how, tmp_path):
    need(os.environ.get("BEAM_TOK_TEST_DOWNLOADS"), "downloads the dependencies; set $BEAM_TOK_TEST_DOWNLOADS")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    python, source = tmp_path / "venv/bin/python", f"git+{ROOT.as_uri()}"
    pip = [python, "-m", "pip", "--quiet"]
    if how == "a wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
        (source,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", "--no-compile", source], check=True)

    (package,) = tmp_path.glob("venv/lib/*/site-packages/beam_tok")
    for module in list(package.rglob("__init__.py")):
        module.with_name("__pycache__").touch()  # unlike permissions, this also stops root from caching there
    settings = {"python": python, "cwd": tmp_path, "env": {"XDG_CACHE_HOME": str(tmp_path / "cache")}}
    assert "compiling" in cli("run", SAMPLE, "-o", "out", **settings).stderr
    assert "compiling" not in cli("run", SAMPLE, "-o", "again", **settings).stderr
    assert len(rows_of(tmp_path / "out/tokens")) == len(sample_texts())
    assert (package / "py.typed").exists() and __version__ in cli("--version", **settings).stdout


def test_shell_completion():
    asking = {"_BEAM_TOK_COMPLETE": "bash_complete", "COMP_WORDS": "beam-tok train --byte-f", "COMP_CWORD": "2"}
    assert cli(env=asking).stdout.split() == ["plain,--byte-fallback"]


def test_public_signatures_can_be_inspected():
    """`beam.Map` inspects a function, which fails if an annotation names a module that has not been imported."""
    public = {name: getattr(beam_tok, name) for name in beam_tok.__all__ if name != "BeamTokError"}
    public |= {name: value for name, value in inspect.getmembers(beam_tok.Tokenizer, callable) if name[0] != "_"}
    signatures = {name: inspect.signature(value) for name, value in public.items()}
    assert "texts" in signatures["encode_arrow"].parameters
