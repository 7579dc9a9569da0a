"""Promises that the package makes about itself."""

import dataclasses
import os
import shutil
import subprocess
import sys

import pytest
from jobs import ROOT, SAMPLE, train_files

import beam_tok
from beam_tok import keywords, options
from beam_tok.jit import kernels
from beam_tok.transforms._beam.runners import environment_of


@pytest.mark.parametrize("group", ["Count", "Train", "Read"])
def test_every_option_is_a_typed_keyword(group):
    names = {field.name for field in dataclasses.fields(getattr(options, f"{group}Options"))}
    assert getattr(keywords, f"{group}Keywords").__optional_keys__ == names


def test_dir_lists_the_public_names():
    assert {"Tokenizer", "TrainBpe"} < set(dir(beam_tok)) and all(getattr(beam_tok, name) for name in dir(beam_tok))


def test_python_errors_use_pythons_names():
    with pytest.raises(beam_tok.BeamTokError, match="`vocab_size` 5 is too small"):
        beam_tok.TrainBpe(vocab_size=5)
    sources = [path for path in (ROOT / "beam_tok").rglob("*.py") if "cli" not in path.parts]
    flags = [f"--{field.name.replace('_', '-')}" for field in dataclasses.fields(options.TrainOptions)]
    raised = [line for path in sources for line in path.read_text("utf-8").splitlines() if "Error(" in line]
    assert raised and not [line for line in raised if any(flag in line for flag in flags)]


def test_a_subclass_of_a_local_runner_is_local():
    import apache_beam as beam
    from apache_beam.runners.direct.test_direct_runner import TestDirectRunner

    assert environment_of(beam.Pipeline(TestDirectRunner())) == "HERE"
    assert train_files(SAMPLE, ["--runner=TestDirectRunner"], merges=5).vocab_size > 5


@pytest.mark.parametrize(
    ("kernel", "edited"),
    [
        ("text.scanner", "text/rules.py"),
        ("tokenizer.bpe.word_encoder", "tokenizer/bpe/pieces.py"),
        ("tokenizer.bpe.encoder", "tokenizer/bpe/trie.py"),
    ],
)
def test_the_kernel_cache_notices_an_edit_to_anything_imported(kernel, edited, tmp_path, monkeypatch):
    def digest():
        kernels.source_digest.cache_clear(), kernels._read_module.cache_clear()
        return kernels.source_digest(f"beam_tok.{kernel}")

    before = digest()
    with monkeypatch.context() as patch:
        copy = shutil.copytree(ROOT / "beam_tok", tmp_path / "beam_tok", ignore=shutil.ignore_patterns("__pycache__"))
        patch.setattr(kernels, "_PACKAGE", copy)
        assert digest() == before
        (copy / edited).write_text((copy / edited).read_text("utf-8") + "\n", "utf-8")
        assert digest() != before
    assert digest() == before


def test_a_cached_kernel_for_other_types_is_not_used(tmp_path):
    (tmp_path / "halves.py").write_text(
        "from beam_tok.jit.kernels import kernel\n@kernel\ndef half(x): return x[0] / 2"
    )
    program = "import halves, numpy as np; print([halves.half(np.array([3], kind)) for kind in ('i4', 'f4')])"

    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True)

    assert run() == "[1.5, 1.5]\n"
    first, second = sorted(tmp_path.glob("cache/*/*.nbc"))
    first.write_bytes(second.read_bytes())
    assert run() == "[1.5, 1.5]\n"
