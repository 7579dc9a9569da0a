"""The `word` model: the commonest whole words, and <UNK> for all others."""

from collections.abc import Iterable

import numpy as np

from beam_tok.options import TrainOptions
from beam_tok.tables.word_table import WordCounter, WordTable
from beam_tok.text.normalise import normalise
from beam_tok.text.texts import Texts
from beam_tok.text.utf8 import count_chars
from beam_tok.text.words import WordSplitter
from beam_tok.tokenizer.bpe.model import UNK, Model
from beam_tok.tokenizer.encoder import Encoded, Encoder, Located

_MOST_STRANGERS = 1 << 18


def commonest_words(tables: Iterable[WordTable], options: TrainOptions) -> tuple[dict[str, int], int]:
    """The words that get ids, in order, with their counts; and the corpus's characters."""
    room, floor, characters = options.most_tokens - len(options.specials), options.min_frequency, 0
    ranked: list[tuple[int, str]] = []
    for table in tables:
        lengths = count_chars(table.words)
        characters += int(lengths @ table.counts)
        found = table.select(np.flatnonzero((table.counts >= floor) & (lengths <= options.max_token_length))).to_dict()
        ranked = sorted(ranked + [(-count, word) for word, count in found.items() if word not in options.specials])[
            :room
        ]
        floor = -ranked[-1][0] if len(ranked) == room else floor
    return {word: -negated for negated, word in ranked}, characters


class WholeWordEncoder(Encoder):
    unk_id = UNK

    def __init__(self, model: Model) -> None:
        self._model = model
        self._splitter = WordSplitter(model.pattern, model.analysers, spaces_apart=True)
        self._known = Texts.from_bytes([word.encode() for word in model.words]).spans
        self._ids = self._index_words()

    def encode(self, texts: Texts) -> Encoded:
        return self._look_up(texts)[0]

    def locate(self, texts: Texts) -> Located:
        encoded, words = self._look_up(texts)
        edges = np.concatenate(([0], np.cumsum(count_chars(words))))
        return Located(encoded, edges[:-1], edges[1:])

    def _look_up(self, texts: Texts) -> tuple[Encoded, Texts]:
        texts = normalise(texts, self._model.normalize)
        words, firsts = self._splitter.split(texts)
        if len(self._ids) > len(self._model.words) + _MOST_STRANGERS:
            self._ids = self._index_words()
        return Encoded(self._ids.counts_of(words.spans).astype(np.int32), firsts, texts), words

    def _index_words(self) -> WordCounter:
        """Each word is counted as often as its id, so any other has the count 0, which is <UNK>."""
        counter = WordCounter()
        counter.add(self._known, np.arange(len(self._model.specials), self._model.size))
        return counter
