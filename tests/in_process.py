"""Training without a pipeline, for property tests that train hundreds of times."""

import random

import numpy as np

from beam_tok.options import TrainOptions
from beam_tok.tables.parcels import pack
from beam_tok.tables.word_table import WordCounter
from beam_tok.text.pattern import current_pattern
from beam_tok.text.texts import Texts
from beam_tok.training.executor import Threads
from beam_tok.training.train import train_on_words, trainer_for


def parcels_of(word_counts):
    counter = WordCounter()
    counter.add(Texts.from_bytes([word.encode() for word in word_counts]).spans, np.array(list(word_counts.values())))
    return list(pack(counter.drain(), None))


def train_on_counts(word_counts, **options):
    options = TrainOptions(**options)
    threads = Threads(workers=1, max_memory=options.max_memory, spill=None)
    return train_on_words(threads, trainer_for(options, current_pattern()), [{}], parcels_of(word_counts))[0]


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
