"""What a scheduler and its operator rely on: progress in a log, JSON, config files and target shares."""

import json
import re

import click
import pytest
from jobs import SAMPLE, cli, command, json_in, wait_for, write_jsonl

from beam_tok import BeamTokError, progress
from beam_tok.cli import progress as display


def test_a_log_gets_timestamped_progress(capsys, monkeypatch):
    monkeypatch.setattr(display, "SECONDS_BETWEEN_LINES", 0.01)
    with display.show_progress([("bytes", "counting", 10**6), ("bytes", "encoding", 4 * 10**6)]):
        for _ in range(2):
            progress.advance("bytes", 10**6)
        line = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ encoding 1.0 MB of 4.0 MB, after \d+ s\n"
        wait_for(lambda: re.search(line, capsys.readouterr().err), seconds=10)


@pytest.mark.parametrize(("args", "code", "cause"), [(["nowhere"], 1, "does not exist"), (["--merges", "x"], 2, "'x'")])
def test_json_on_failure(args, code, cause, tmp_path):
    printed = json.loads(cli("train", *args, "-o", tmp_path, "--json", code=code).stdout)
    assert printed["status"] == "failed" and cause in printed["error"] and printed.keys() > {"seconds", "time"}


def test_the_command_line_wins_over_a_config_file(tmp_path):
    (config := tmp_path / "job.toml").write_text(
        f"""
        inputs = ['{SAMPLE}']
        eos = true
        min-frequency = 5
        special_tokens = ["<|a|>"]
        weight = {{ '{SAMPLE / "th.txt"}' = 2 }}
        direct_num_workers = 1
        [train]
        output = '{tmp_path / "tokenizer"}'
        vocab-size = 500
        byte_fallback = true
        [encode]
        output = '{tmp_path / "tokens"}'
        tokenizer = '{tmp_path / "tokenizer"}'
        """
    )
    summary = command("train", "--config", config, "--merges", 7, "--min-frequency", 3, "--special-token", "<|b|>")
    options = summary["training"]["options"]
    assert [options[name] for name in ("merges", "min_frequency", "special_tokens")] == [7, 3, ["<|b|>"]]
    assert summary["status"] == "ok" and options["byte_fallback"] and list(options["weights"].values()) == [2]
    assert command("encode", SAMPLE / "th.txt", f"--config={config}")["dataset"]["totals"]["shards"] == 1
    assert json_in(tmp_path / "tokens/_dataset.json")["eos"] == 2
    for text, cause in (
        ("vocab-siz = 9", "vocab-siz"),
        ("merges = 'x'", "'x'"),
        ("merges", "not valid TOML"),
        ("byte_levle = false", "no option"),
        ("require-chars = true", "needs a value"),
        ("[trian]", "no option"),
    ):
        config.write_text(text)
        with pytest.raises(click.UsageError, match=cause):
            command("train", SAMPLE, "-o", tmp_path / "other", "--config", config)


@pytest.mark.parametrize("runner", [[], ["--direct_num_workers=2"]], ids=["threads", "beam"])
def test_target_shares(runner, tmp_path):
    texts = {"th": "กา " * 100, "ko": "가나 " * 300, "en": "ab " * 900}
    paths = [
        write_jsonl(tmp_path / f"{name}.jsonl", [{"text": text, "meta": {"lang": name}}])
        for name, text in texts.items()
    ]

    def train(*weights):
        return command("train", *paths, "-o", tmp_path / "out", "--overwrite", *weights, *runner)["training"]

    by_share, by_factor = train("--weight", f"{paths[0]}=40%"), train("--weight", f"{paths[0]}=8")
    assert by_share["shares"] == dict(zip(map(str, paths), (0.4, 0.15, 0.45), strict=True)) == by_factor["shares"]
    assert by_share["corpus"] == by_factor["corpus"]
    assert train("--weight", f"{paths[1]}=15%", "--weight", f"{paths[2]}=45%")["corpus"] == by_factor["corpus"]
    by_field = ["--weight-field", "meta.lang", "--weight", "th=50%", "--weight"]
    assert train(*by_field, "ko=2")["shares"] == {"th": 0.5, "ko": 0.2, "all other text": 0.3}
    with pytest.raises(BeamTokError, match="add up to 100%, and there is other text"):
        train(*by_field, "ko=50%")
