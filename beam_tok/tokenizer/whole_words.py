"""The `word` model: the commonest whole words have ids, and every other word is <UNK>."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from beam_tok.tables.word_table import WordCounter
from beam_tok.text.normalise import normalise
from beam_tok.text.texts import Texts
from beam_tok.text.utf8 import count_chars
from beam_tok.text.words import WordSplitter
from beam_tok.tokenizer.encoder import Encoded, Encoder, Located
from beam_tok.tokenizer.model import UNK
from beam_tok.tokenizer.trained_model import TrainedModel

_MOST_UNKNOWN_WORDS = 1 << 18  # Looking a word up adds it to the table, so the table is rebuilt after this many.


@dataclass(frozen=True, eq=False, kw_only=True)
class WordModel(TrainedModel):
    kind = "word"

    words: tuple[str, ...]

    @cached_property
    def tokens(self) -> list[str]:
        return [*self.specials, *self.words]

    @cached_property
    def fingerprint(self) -> str:
        return self.hash_of(self.specials, "", np.empty(0), [[], self.words])

    def text_encoder(self) -> Encoder:
        return WholeWordEncoder(self)

    def vocabulary_json(self) -> dict[str, Any]:
        return {"words": self.words}

    @staticmethod
    def vocabulary_fields(content: dict[str, Any]) -> dict[str, Any]:
        return {"words": tuple(content["words"])}


class WholeWordEncoder(Encoder):
    unk_id = UNK

    def __init__(self, model: WordModel) -> None:
        self._model = model
        self._splitter = WordSplitter(model.pattern, model.analysers, spaces_apart=True)
        self._known = Texts.from_bytes([word.encode() for word in model.words]).spans
        self._ids = self._index_words()

    def encode(self, texts: Texts, starts_record: np.ndarray | None = None) -> Encoded:
        return self._look_up(texts)[0]

    def locate(self, texts: Texts, starts_record: np.ndarray | None = None) -> Located:
        encoded, words = self._look_up(texts)
        edges = np.concatenate(([0], np.cumsum(count_chars(words))))
        return Located(encoded, edges[:-1], edges[1:])

    def _look_up(self, texts: Texts) -> tuple[Encoded, Texts]:
        texts = normalise(texts, self._model.normalize)
        words, firsts = self._splitter.split(texts)
        if len(self._ids) > len(self._model.words) + _MOST_UNKNOWN_WORDS:
            self._ids = self._index_words()
        return Encoded(self._ids.counts_of(words.spans).astype(np.int32), firsts, texts), words

    def _index_words(self) -> WordCounter:
        """A table of word counts serves as the look-up: a known word's count is its id, and any other's is 0, <UNK>."""
        counter = WordCounter()
        counter.add(self._known, np.arange(len(self._model.specials), self._model.size))
        return counter
