"""Training without a pipeline, for property tests that train hundreds of times."""

import random

import numpy as np

from beam_tok.options import TrainOptions
from beam_tok.tables.sampling import WHOLE
from beam_tok.tables.symbol_table import list_pairs, to_symbols
from beam_tok.tables.word_table import WordCounter
from beam_tok.text.pattern import current_pattern
from beam_tok.text.scanner import scanner_for
from beam_tok.text.texts import Texts
from beam_tok.training.alphabet import lay_foundation
from beam_tok.training.finishing import to_tokenizer
from beam_tok.training.rounds import Training, play_round


def tally(parts):
    counter = WordCounter()
    for spans, weights in parts:
        counter.add(spans, weights)
    return list(counter.drain())


def begin(word_counts, **options):
    """The word tables, and the state before the first round."""
    options = TrainOptions(**options)
    words = Texts.from_bytes([word.encode() for word in word_counts])
    counts = np.array(list(word_counts.values()))
    units = WordCounter()
    units.add_pieces(scanner_for(options.unit, current_pattern()), words, counts)
    foundation = lay_foundation(units.drain(), options, current_pattern())
    return tally([(words.spans, counts)]), Training(options, foundation, {"records": 0, "rejects": 0})


def train_on_counts(word_counts, **options):
    tables, training = begin(word_counts, **options)
    symbols = [to_symbols(training.model, table) for table in tables]
    pairs = tally(map(list_pairs, symbols))
    return to_tokenizer(play_round(training, lambda: symbols, lambda: pairs, threshold=WHOLE, rounds_left=0))


def merges_of(tokenizer):
    """(pair, count, replacements) for each merge, as the reference gives them."""
    tokens, record = tokenizer.model.tokens, tokenizer.training
    pairs = [(tokens[left], tokens[right]) for left, right in tokenizer.model.merges.tolist()]
    return list(zip(pairs, record["merge_counts"], record["merge_replacements"], strict=True))


def random_word_counts(seed, number=30, longest=14):
    rng = random.Random(seed)
    letters = rng.choice(["a", "ab", "abc", "aaab", "abcdefgh", "aก가𝒜"])
    words = ("".join(rng.choices(letters, k=rng.randint(1, longest))) for _ in range(rng.randint(1, number)))
    return {word: rng.choice([1, 1, 1, 2, 3, 50]) for word in words}
