import pyarrow as pa
import pytest
import reference
import regex
from random_text import NORMALISATION_TRAPS, any_unicode, tricky_texts

from beam_tok import BeamTokError, segment
from beam_tok.text.normalise import normalise
from beam_tok.text.pattern import current_pattern, read_pattern, write_pattern
from beam_tok.text.properties import as_first_released, current_properties
from beam_tok.text.scanner_tables import scanner_for
from beam_tok.text.texts import Texts
from beam_tok.text.words import WordSplitter


def pieces(text, unit):
    return [piece for piece, _, _ in segment(text, unit)]


def words(text, pattern=None):
    return scanner_for("word", pattern or current_pattern()).split(Texts.from_string(text))[0].to_strings()


def test_thai_example_by_each_unit():
    def visible(unit):
        return [item for item in segment("มี ๓ ความหมาย", unit=unit) if item[0] != " "]

    assert len(visible("char")) == 11
    assert len(visible("grapheme")) == 10
    assert visible("cluster") == [
        ("มี", 0, 2), ("๓", 3, 4), ("ค", 5, 6), ("วา", 6, 8),
        ("ม", 8, 9), ("ห", 9, 10), ("มา", 10, 12), ("ย", 12, 13),
    ]  # fmt: skip


def test_units_agree_with_regex():
    for text in [*tricky_texts(1, 20_000), *any_unicode(1, 1000), *tricky_texts(1, 200, "a \r\n\0!", 200)]:
        assert pieces(text, "char") == list(text)
        assert pieces(text, "grapheme") == regex.findall(r"\X", text)
        assert pieces(text, "cluster") == reference.clusters(text)


def test_graphemes_agree_with_unicodes_own_cases(shared):
    lines = (shared / "gold/GraphemeBreakTest.txt").read_text(encoding="utf-8").splitlines()
    cases = [line.partition("#")[0].strip("÷ \t") for line in lines if line.startswith("÷")]
    differing = []
    for case in cases:
        expected = ["".join(chr(int(code, 16)) for code in part.split("×")) for part in case.split("÷")]
        if pieces("".join(expected), "grapheme") != expected:
            differing.append(expected)
    # The file is Unicode 17's. Unicode 18 joins a virama to the next consonant even with none before it.
    assert (len(cases), len(differing)) == (766, 4)
    for expected in differing:
        assert regex.search(r"\p{InCB=Linker}\p{InCB=Extend}*$", expected[0])
        assert pieces("".join(expected), "grapheme") == ["".join(expected)]


@pytest.mark.parametrize(
    "expected",
    [
        ["Hello", ",", " ", " world", "\n\n", " 123", "456", "7"],
        ["🇹🇭", "🇰🇷", " 🇭🇰", "!!"],
        ["a" * 256, "a" * 44],
        [" " + "กี่" * 256, "กี่"],
        [" " * 257, " " * 2, " x"],
    ],
)
def test_word_examples(expected):
    assert words("".join(expected)) == expected


@pytest.mark.slow
def test_scanner_agrees_with_the_stored_expression_and_cuts_only_between_clusters():
    expression = regex.compile(current_pattern())
    long_runs = [text[:2] * size + text for text in tricky_texts(3, 300) for size in (127, 128, 255, 256)]
    ascii_runs = [
        *tricky_texts(7, 3000, "a1!  \t\r\n\0", longest=700),
        *("ก" * n + " " + "a" * 600 for n in range(64)),
    ]
    for text in [*tricky_texts(2, 20_000), *long_runs, *ascii_runs]:
        found = words(text)
        assert found == expression.findall(text)
        assert [cluster for word in found for cluster in reference.clusters(word)] == reference.clusters(text)


def test_scanner_takes_its_classes_from_the_pattern():
    assert read_pattern(current_pattern()) == current_properties()
    older = write_pattern({**current_properties(), "letter": ((ord("a"), ord("c")),)})
    assert words("abcd", older) == ["ab", "cd"]


@pytest.mark.parametrize("form", ["nfc", "nfkc", "none"])
def test_normalisation_agrees_with_the_library(form):
    texts = [
        *tricky_texts(4, 20_000, NORMALISATION_TRAPS),
        *tricky_texts(5, 200, NORMALISATION_TRAPS, longest=600),
        *any_unicode(6, 5000),
    ]
    found = normalise(Texts.from_arrow(pa.array(texts)), form).to_strings()
    assert found == [reference.normalise(text, form) for text in texts]


@pytest.mark.parametrize("form", ["nfc", "nfkc"])
def test_the_quick_check_passes_over_no_character_that_may_change(form):
    # After a mark of the highest class, any other mark is out of order.
    texts = [f"\u1100\u1161{chr(code)}a\u0345{chr(code)}" for code in range(0xD800)]
    found = normalise(Texts.from_arrow(pa.array(texts)), form).to_strings()
    assert found == [reference.normalise(text, form) for text in texts]


def test_bad_arguments():
    with pytest.raises(BeamTokError, match="`unit` must be one of"):
        segment("a", unit="syllable")
    with pytest.raises(BeamTokError, match="lone surrogate"):
        segment("a\ud800")


def test_lao_and_burmese_vowels_stay_with_their_consonant():
    assert pieces("ໄປເຂົ້າ", "cluster") == ["ໄປ", "ເຂົ້າ"]
    assert pieces("မြန်မာစကား", "cluster") == ["မြ", "န်", "မာ", "စ", "ကား"]
    assert pieces("ကား", "grapheme") == ["က", "ာ", "း"]


def test_a_zero_width_space_leads_a_word():
    assert words("ໄປ\u200bເຂົ້າ \u200ba\u200b") == ["ໄປ", "\u200bເຂົ້າ", " ", "\u200ba", "\u200b"]
    released = write_pattern(as_first_released(current_properties()))
    assert words("ໄປ\u200bເຂົ້າ", released) == ["ໄປ", "\u200b", "ເຂົ້າ"]
    apart = WordSplitter(current_pattern(), spaces_apart=True).split(Texts.from_string("a\u200bb c"))[0]
    assert apart.to_strings() == ["a", "\u200b", "b", " ", "c"]
