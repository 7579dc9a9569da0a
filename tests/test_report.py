import re
from html.parser import HTMLParser

import pytest
from in_process import random_word_counts, train_on_counts
from jobs import SAMPLE, command, rows_of, write_jsonl

from beam_tok import BeamTokError
from beam_tok.report.curve import training_curve

HOSTILE = ['<script>alert("a")</script>', "<img src=x onerror=alert(1)>", "</style>{{ 7*7 }} &amp; \u202eabc\x00"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text, self.rows = set(), set(), "", []
        self._in_cell = False
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.rows[-1][-1] += data

    def row(self, label):
        return next(row[1:] for row in self.rows if row[0].startswith(label))


def test_a_runs_report_has_its_figures(tmp_path):
    command("run", SAMPLE, "-o", tmp_path)
    page, rows = Page(tmp_path / "report.html"), rows_of(tmp_path / "tokens")
    assert page.row("Tokens") == [f"{sum(row['token_count'] for row in rows):,}"]
    thai = [row for row in rows if row["source"].endswith("th.txt")]
    ratio = sum(row["char_count"] for row in thai) / sum(row["token_count"] for row in thai)
    assert page.row("th.txt")[:2] == [str(len(thai)), f"{ratio:.2f}"]
    assert {"Thai", "Hangul", "Latin"} <= {row[0] for row in page.rows} and "polyline" in page.tags

    (tmp_path / "report.html").unlink()
    command("run", SAMPLE, "-o", tmp_path)
    assert Page(tmp_path / "report.html").row("th.txt") == page.row("th.txt")
    command("report", "-t", tmp_path / "tokenizer", "-o", tmp_path / "report.html")
    assert "From training alone" in Page(tmp_path / "report.html").text


def test_tokenizers_side_by_side(tmp_path):
    corpus = write_jsonl(tmp_path / "in.jsonl", [{"text": "มีมี"}])
    for unit in ("char", "cluster"):
        command("train", corpus, "-o", tmp_path / unit, "--model", "units", "--unit", unit)
    later = write_jsonl(tmp_path / "later.jsonl", [{"text": "มีΩΩ"}])
    command("report", later, "-t", tmp_path / "char", "-t", tmp_path / "cluster", "-o", tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert page.row("Tokens that start inside") == ["25%", "0%"]
    assert page.row("<UNK> rate") == ["50%", "66.7%"]
    assert page.row("Thai") == ["50%", "char", "1.00", "0%", "50%"] and page.row("cluster") == ["2.00", "0%", "0%"]
    assert "U+03A9 greek capital letter omega ×2" in page.text


@pytest.mark.parametrize("model", ["bpe", "word"])
def test_corpus_text_stays_text(model, tmp_path):
    for number, text in enumerate(HOSTILE):
        corpus = write_jsonl(tmp_path / f"{number}/<script src=x>.jsonl", [{"text": text}] * 3)
        command("run", corpus, "-o", tmp_path / f"out{number}", "--model", model)
        page = Page(tmp_path / f"out{number}/report.html")
        assert not page.tags & {"script", "img", "link", "a"} and not page.attributes & {"src", "href", "onerror"}
        assert text.replace("\u202e", "\\u202e").replace("\x00", "\\u0000") in page.text


@pytest.mark.parametrize("model", ["bpe", "word"])
def test_no_samples_leaves_records_out(model, tmp_path):
    command("train", SAMPLE, "-o", tmp_path / "t", "--model", model)
    report = ["report", write_jsonl(tmp_path / "a.jsonl", [{"text": "swordfish"}]), "-t", tmp_path / "t"]
    for flags in ([], ["--no-samples"]):
        command(*report, "-o", tmp_path / "r.html", *flags)
        assert ("swordfish" in Page(tmp_path / "r.html").text) == (not flags)


def test_it_overwrites_nothing_else_and_hides_no_bad_input(tokenizer_folder, tmp_path):
    (corpus := tmp_path / "in.jsonl").write_text("{")
    with pytest.raises(BeamTokError, match="is not a report"):
        command("report", corpus, "-t", tokenizer_folder, "-o", corpus)
    with pytest.raises(BeamTokError, match="broken JSON"):
        command("report", corpus, "-t", tokenizer_folder, "-o", tmp_path / "r.html")


@pytest.mark.parametrize("model", ["bpe", "ngram"])
def test_the_curve_ends_at_the_corpus_as_encoded(model):
    for seed in range(30):
        counts = random_word_counts(seed)
        tokenizer = train_on_counts(counts, model=model, merges=10)
        curve = training_curve(tokenizer.model, tokenizer.training, tokenizer.model.merged_ids())
        assert curve.tokens[-1] == sum(len(tokenizer.encode(word)) * count for word, count in counts.items())
        assert curve.sizes[-1] == tokenizer.vocab_size


def test_no_samples_on_a_second_run_takes_the_records_out(tmp_path):
    corpus = write_jsonl(tmp_path / "a.jsonl", [{"text": "patient Somchai phone 0812345678"}])
    for flags in ([], ["--no-samples"]):
        command("run", corpus, "-o", tmp_path / "out", *flags)
        shown = re.sub("<[^>]*>", "", (tmp_path / "out/report.html").read_text("utf-8"))
        assert ("phone 0812345678" in shown) == (not flags) and "1 records" in shown


def test_the_figures_as_json_and_a_sample_of_each_input(tokenizer, tokenizer_folder, tmp_path):
    command("train", SAMPLE, "-o", tmp_path / "bytes", "--byte-level")
    code = write_jsonl(tmp_path / "code.jsonl", [{"text": "x"}, {"text": "def area(r):\n    return r * r\n" * 9}])
    arguments = ["report", SAMPLE, code, "-t", tokenizer_folder, "-t", tmp_path / "bytes", "-o", tmp_path / "r.html"]
    ours, on_bytes = command(*arguments)["report"]["tokenizers"]
    assert on_bytes["options"] == {"byte_level": True, "normalize": "none"}
    assert sum(ours["vocabulary_by_script"].values()) == ours["size"] == tokenizer.vocab_size
    assert ours["tokens"] == sum(own["tokens"] for own in ours["by_input"].values()) > 0
    assert ours["longest_tokens"][0] == min(tokenizer.model.tokens[263:], key=lambda token: (-len(token), token))
    assert 0 < ours["shared_tokens"][1] == on_bytes["shared_tokens"][0] < ours["shared_tokens"][0]
    assert "def area(r):" in Page(tmp_path / "r.html").text
