"""Trains the `word` model, by keeping the commonest words."""

from collections.abc import Iterable

import numpy as np

from beam_tok.errors import BeamTokError
from beam_tok.tables.word_table import WordTable
from beam_tok.text.utf8 import count_chars
from beam_tok.text.words import WordSplitter
from beam_tok.tokenizer.whole_words import WordModel
from beam_tok.training.alphabet import EMPTY_CORPUS, Foundation, required_chars
from beam_tok.training.merging import NO_MERGES
from beam_tok.training.rounds import Training
from beam_tok.training.trainers import Finished, Trainer


class WordTrainer(Trainer):
    def unit_splitter(self) -> WordSplitter:
        return WordSplitter(self.pattern, spaces_apart=True)

    def lay_foundation(self, units: Iterable[WordTable]) -> Foundation:
        options, specials = self.options, self.options.all_special_tokens
        required = required_chars(options, room=options.most_tokens - len(specials))
        taken = {*specials, *required}
        room, floor, characters = options.most_tokens - len(taken), options.min_frequency, 0
        ranked: list[tuple[int, str]] = []  # Counts are negated, so that the commonest word sorts first.
        for table in units:
            lengths = count_chars(table.words)
            characters += int(lengths @ table.counts)
            found = table.select(np.flatnonzero((table.counts >= floor) & (lengths <= options.max_token_length)))
            ranked += [(-count, word) for word, count in found.to_dict().items() if word not in taken]
            ranked = sorted(ranked)[:room]
            floor = -ranked[-1][0] if len(ranked) == room > 0 else floor
        if not ranked and room:
            too_rare = f"no word occurs {options.min_frequency} times: lower `min_frequency`"
            raise BeamTokError(too_rare if characters else EMPTY_CORPUS)
        words = (*required, *(word for _, word in ranked))
        model = WordModel(**self.model_settings(), analysers=options.analysers, words=words)
        return Foundation(model, NO_MERGES, 0, characters, model.size)

    def finish(self, training: Training) -> Finished:
        model = training.foundation.model
        return Finished(model, {"words": len(model.words)})
