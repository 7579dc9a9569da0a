"""Seeded text that is dense in the cases where Unicode rules interact."""

import random
from functools import cache

from beam_tok.text.properties import classify, current_properties

NORMALISATION_TRAPS = (
    "ae\0 \u0301\u0323\u0327\u0344\u0345\u0f73\u0f71\u1100\u1161\u11a8가각\u212b\u2000ﬁ\ufdfa"
    "\u0e33\u0e38\u0e48ก\u0b95\u0bc6\u0bbe\u0958\u093c\u304b\u3099ㅋㅠ\U0001d15e\U000113c2\U000113c5"
)


@cache
def one_of_each_class():
    classes, properties = classify(current_properties())
    return "".join(chr(int((classes == number).argmax())) for number in range(len(properties)))


def tricky_texts(seed, number, alphabet=None, longest=24):
    """Each text draws on a few characters, so that long interactions between them are common."""
    rng = random.Random(seed)
    alphabet = alphabet or one_of_each_class() + "   "
    for _ in range(number):
        yield "".join(rng.choices(rng.sample(alphabet, rng.randint(1, 6)), k=rng.randint(0, longest)))


def any_unicode(seed, number):
    rng = random.Random(seed)
    for _ in range(number):
        codes = (rng.randrange(rng.choice([0x80, 0x3000, 0x110000])) for _ in range(rng.randint(0, 30)))
        yield "".join(chr(code) for code in codes if not 0xD800 <= code <= 0xDFFF)


def phrases(seed, number):
    """Text like Thai: long runs that seldom repeat, made of words that do."""
    rng = random.Random(seed)
    words = ["".join(rng.choices("abcdefghij", k=rng.randint(2, 5))) for _ in range(60)]
    weights = [1 / (rank + 1) for rank in range(len(words))]
    return ["".join(rng.choices(words, weights, k=rng.randint(1, 8))) for _ in range(number)]


SPLIT_TRAPS = [
    *" \n\r\t'sStreRvmlLdaAZ019.,!/é\u0301ก่ั가中あ😀\u200b\xa0\u3000\x85\x1cſ▁\x04ǅ²\u088f",
    *("  ", "\r\n", "'re", "'LL", "<s>", "</s>", "<|endoftext|>", "<tool_call>", " " * 70, "the", "Rain"),
]


def split_traps(seed, number):
    """Texts that are heavy in whitespace runs, line ends, apostrophes, mixed case, digits, marks and emoji."""
    rng = random.Random(seed)
    for _ in range(number):
        pieces = rng.sample(SPLIT_TRAPS, rng.randint(1, 8))
        yield "".join(rng.choices(pieces, k=rng.randint(0, rng.choice([10, 150]))))
