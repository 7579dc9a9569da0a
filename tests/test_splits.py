"""Splits that are compiled from regular expressions, against the library's own engine."""

import itertools
import random

import numpy as np
import pytest
import tokenizers
from random_text import split_traps

from beam_tok.text.categories import in_category
from beam_tok.text.expression import Unsupported
from beam_tok.text.pattern import BYTE_LEVEL_PATTERN
from beam_tok.text.scanner import NO_STATE
from beam_tok.text.scanner_tables import scanner_for
from beam_tok.text.texts import Texts

CONTRACTION, SPACES = "(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"\s*[\r\n]+|\s+(?!\S)|\s+"
LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LLAMA3 = rf"{CONTRACTION}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}"
O200K = (
    rf"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTION}?"
    rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACES}"
)
DEEPSEEK = [
    r"\p{N}{1,3}",
    "[一-龥぀-ゟ゠-ヿ]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|{SPACES}",
]


def check_split(pattern, texts):
    library = tokenizers.pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")
    scanner, expected = scanner_for("word", pattern), [library.pre_tokenize_str(text) for text in texts]
    # The second scanner walks ASCII as a CPU without lanes does.
    for own in (scanner, scanner._replace(lane_states=np.full_like(scanner.lane_states, NO_STATE))):
        words, firsts = own.split(Texts.from_bytes([text.encode() for text in texts]))
        words = words.to_strings()
        for text, split, first, last in zip(texts, expected, firsts, firsts[1:], strict=False):
            assert words[first:last] == [word for word, _ in split], (pattern, text)


@pytest.mark.parametrize(
    "pattern", [LLAMA3, O200K, BYTE_LEVEL_PATTERN, *DEEPSEEK, r"\s+$", r"\s?\p{L}+", "'(?i:[sdmt]|ll)"]
)
def test_published_splits(pattern):
    check_split(pattern, list(split_traps(0, 3000)))


@pytest.mark.parametrize("pattern", [LLAMA3, O200K, BYTE_LEVEL_PATTERN])
def test_long_stretches_of_ascii(pattern):
    """Runs of digits and spaces defeat a guess at the state, and single characters fill a block with cuts."""
    rng, pieces = random.Random(0), [*"a1 .'\n\t", "'ll", "Word", " the", "\r\n"]
    runs = (rng.choice(pieces) * rng.choice([1, 1, 1, 1, 2, 5, 70]) for _ in itertools.count())
    texts = ["".join(itertools.islice(runs, rng.randint(0, 120))) for _ in range(300)]
    check_split(pattern, [*texts, "a1" * 100, *("é" + text for text in texts[:50])])


def test_random_expressions():
    rng, compiled = random.Random(0), 0

    def expression(depth):
        atoms = ["a", "b", "ก", "[ab]", r"[^a]", r"\s"] + [f"(?:{expression(depth - 1)})" for _ in range(depth)]
        repeats = ["", "", "?", "*", "+", "{2}", "{1,3}"]
        options = ("".join(rng.choice(atoms) + rng.choice(repeats) for _ in range(rng.randint(1, 3))) for _ in "ab")
        return "|".join(option + rng.choice(["", "", "(?!a)", r"(?=\S)"]) for option in options)

    for _ in range(100):
        texts = ["".join(rng.choices("ab ก"[: rng.randint(2, 4)], k=rng.randint(0, 90))) for _ in range(60)]
        try:
            check_split(expression(rng.randint(0, 1)), texts)
        except Unsupported:
            continue
        compiled += 1
    assert compiled > 50


@pytest.mark.parametrize(
    "pattern", ["a*", "a+?", "a++", "(?<=a)b", r"\w+", "a.", r"(a)\1", "[a&&b]", "(?i:ss)", "(a", "[a", "^a"]
)
def test_other_syntax_is_refused(pattern):
    with pytest.raises(Unsupported):
        scanner_for("word", pattern)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["L", "M", "N", "P", "S", "Lu", "Ll", "Lo", "Lm", "Lt"])
def test_categories_are_the_librarys(name):
    library = tokenizers.pre_tokenizers.Split(tokenizers.Regex(rf"\P{{{name}}}+"), "removed")
    chars = "".join(chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000)
    theirs = "".join(piece for piece, _ in library.pre_tokenize_str(chars))
    assert theirs == "".join(map(chr, in_category(name).nonzero()[0]))
