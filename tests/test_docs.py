"""The manual's examples run, and its reference is complete."""

import re
import subprocess
import sys
from pathlib import Path

import click
import pytest
from jobs import ROOT, SAMPLE, json_in, rows_of, sample_texts

import beam_tok
from beam_tok.cli.main import cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
INTERPRETERS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}


@pytest.mark.slow
def test_the_tasks_run_in_order(tmp_path, monkeypatch):
    (tmp_path / "corpus").symlink_to(SAMPLE)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tasks.md").read_text("utf-8"), re.DOTALL):
        subprocess.run([*INTERPRETERS[language], code], cwd=tmp_path, check=True)
    assert len(rows_of(tmp_path / "tokens")) == len(sample_texts())
    assert len(rows_of(tmp_path / "own/tokens")) == 2


def test_the_reference_names_every_option_and_public_name():
    flags = {
        param.opts[-1]
        for command in cli.commands.values()
        for param in command.params
        if isinstance(param, click.Option) and len(param.opts) == 1
    }
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    assert [name for name in (*flags, *cli.commands, *beam_tok.__all__) if f"`{name}" not in reference] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


@pytest.mark.slow
def test_the_flex_template_trains_once_and_then_only_updates(tmp_path):
    values = {"corpus": SAMPLE, "tokenizer": tmp_path / "tokenizer", "dataset": tmp_path / "tokens", "vocab_size": 100}
    assert [item["name"] for item in json_in(ROOT / "pipelines/cloud/flex_template.json")["parameters"]] == list(values)
    for written in (len(sample_texts()), 0):
        parameters = [f"--{name}={value}" for name, value in values.items()]
        subprocess.run([sys.executable, ROOT / "pipelines/cloud/flex_template.py", *parameters], check=True)
        assert json_in(tmp_path / "tokens/_manifest.json")["last_run"]["written"]["records"] == written
    assert beam_tok.Tokenizer.load(tmp_path / "tokenizer").vocab_size == 100
