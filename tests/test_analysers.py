import importlib.util

import pytest
import reference
from jobs import SAMPLE, SEPARATE_PROCESSES, cli, collect, command, sample_texts, train
from random_text import tricky_texts

from beam_tok import BeamTokError, CountWords, ReadCorpus, Tokenizer, TrainBpe
from beam_tok.text.pattern import current_pattern
from beam_tok.text.texts import Texts
from beam_tok.text.words import WordSplitter


def words(text, *analysers):
    return WordSplitter(current_pattern(), analysers).split(Texts.from_string(text))[0].to_strings()


def everywhere(text):
    return range(len(text) + 1)


@pytest.mark.slow
def test_korean_with_or_without_spaces():
    assert words("나는 학교에 갔다", "korean") == ["나", "는", " 학교", "에", " 갔", "다"]
    assert words("나는학교에갔다", "korean") == ["나", "는", "학교", "에", "갔", "다"]


def test_both_together_leave_other_text_alone():
    assert words("😀 เด็กไปโรงเรียน don't\n학교를", "korean", "thai") == [
        *("😀", " เด็ก", "ไป", "โรงเรียน", " don", "'", "t", "\n", "학교", "를")
    ]


@pytest.mark.parametrize("analyser", ["korean", "thai", everywhere])
def test_cuts_alter_nothing_and_keep_clusters_whole(analyser):
    texts = [*tricky_texts(1, 300), "", "학교에" * 2000, "ก" * 5000]
    pieces, firsts = WordSplitter(current_pattern(), (analyser,)).split(Texts.from_bytes([t.encode() for t in texts]))
    pieces = pieces.to_strings()
    for text, first, last in zip(texts, firsts, firsts[1:], strict=False):
        assert "".join(pieces[first:last]) == text
        cut_clusters = [cluster for piece in pieces[first:last] for cluster in reference.clusters(piece)]
        assert cut_clusters == [cluster for word in words(text) for cluster in reference.clusters(word)]


@pytest.mark.slow
def test_words_with_an_analyser_lose_only_the_unseen_stems():
    lines = ["나는 집에 가서 빵을 먹었다"] * 2
    tokens = train(lines, model="word", analysers="korean").tokenize_with_offsets("나는 학교에 가서 밥을 먹었다")
    assert [(start, end) for token, _, start, end in tokens if token == "<UNK>"] == [(3, 5), (10, 11)]


@pytest.mark.slow
def test_by_default_it_shapes_training_only():
    lines = ["학교에", "학교를", "학교가"] * 3
    assert "학교에" in train(lines).vocab
    shaped = train(lines, analysers="korean")
    assert shaped.model.is_plain_bpe and shaped.tokenize("학교에") == ["학교", "에"]


def before_the_last(text):
    return [len(text) - 1] if text.startswith("!") else []


def test_a_function_of_ones_own_in_encoding(tmp_path):
    assert train(["ab", "ab", "!"], analysers=before_the_last).tokenize("!ab") == ["!", "ab"]
    train(["ab", "ab", "!"], analysers=before_the_last, analyse_on_encode=True, output=tmp_path)
    assert Tokenizer.load(tmp_path, analysers=[before_the_last]).tokenize("!ab") == ["!", "a", "b"]
    with pytest.raises(BeamTokError, match="before_the_last"):
        Tokenizer.load(tmp_path)
    with pytest.raises(BeamTokError, match="must give positions"):
        train(["ab"], analysers=str.split)


@pytest.mark.slow
def test_it_runs_on_workers_and_goes_with_its_counts(tmp_path):
    both = ["--analyser", "thai", "--analyser", "korean"]
    cli("count", SAMPLE, "-o", tmp_path / "counts", *both, *SEPARATE_PROCESSES)
    trained = command("train", tmp_path / "counts", "-o", tmp_path / "a", *both)["training"]
    assert trained["fingerprint"] == train(sample_texts(), analysers=["korean", "thai"]).fingerprint
    with pytest.raises(BeamTokError, match=r"another `analysers` \(korean, thai\)"):
        command("train", tmp_path / "counts", "-o", tmp_path / "b")
    (inherited,) = collect(
        lambda p: p | ReadCorpus(SAMPLE) | CountWords(analysers="thai") | TrainBpe(analyse_on_encode=True)
    )
    assert inherited.model.analysers == ("thai",)


def test_a_missing_extra_gives_the_install_command(monkeypatch, tmp_path):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *more: None if name == "kiwipiepy" else find_spec(name, *more)
    )
    with pytest.raises(BeamTokError, match=r"pip install '\.\[korean]'"):
        command("train", SAMPLE, "-o", tmp_path, "--analyser", "korean")
