"""The measurements that need each token's position in the text. They are slow, so a large corpus is only sampled."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import regex

from beam_tok.tables.word_index import hashes_of
from beam_tok.text.pattern import current_pattern
from beam_tok.text.scanner_tables import scanner_for
from beam_tok.text.texts import Texts, offsets_of
from beam_tok.text.utf8 import code_points, count_chars
from beam_tok.tokenizer.encoder import Encoder

_NAMED = "Thai Hangul Latin Han Cyrillic Greek Arabic Hebrew Devanagari Bengali Tamil Telugu Khmer Lao Myanmar Ethiopic"
_SCRIPTS = {
    **{name: rf"\p{{Script={name}}}" for name in _NAMED.split()},
    "Kana": r"[\p{Hiragana}\p{Katakana}ー]",
    "Emoji": r"[\p{Extended_Pictographic}\p{Regional_Indicator}\p{Emoji_Modifier}\ufe0f]",
    "Other scripts": r"[\p{L}\p{M}]",
    "Digits, punctuation, spaces": r"(?s:.)",
}
SCRIPTS = tuple(_SCRIPTS)
_SAMPLES_EACH = 2
_SAMPLE_LENGTH = 360
_USEFUL_SIZE = 200  # A record of fewer bytes becomes a sample only if there is no longer one.


@dataclass
class Inspection:
    """Counts for each script, and sample records to show.

    `counts[tokenizer, script]` holds four numbers: characters, tokens, unknown tokens, and tokens that start inside a
    cluster.
    """

    counts: np.ndarray
    # This maps a script to its samples, and "" to samples with an unknown token. A sample is (rank, text). The rank is
    # a hash of the record, and the lowest ranks are kept, so the choice does not depend on the order of records.
    samples: dict[str, list[tuple[int, str]]] = field(default_factory=lambda: defaultdict(list))
    by_input: dict[str, tuple[int, str]] = field(default_factory=dict)  # This has one sample of each input file.

    @staticmethod
    def empty(tokenizers: int) -> Inspection:
        return Inspection(np.zeros((tokenizers, len(SCRIPTS), 4), np.int64))

    def add_texts(self, texts: Texts, encoders: list[Encoder]) -> None:
        ranks = _ranks_of(texts)
        for number, encoder in enumerate(encoders):
            encoded, starts, ends = encoder.locate(texts)
            if not len(starts):
                continue
            text, text_edges = encoded.texts.joined(), offsets_of(count_chars(encoded.texts)).astype(np.int64)
            codes, unknown = code_points(text + " "), encoder.is_unknown(encoded.ids)
            # A token's script is that of its first character, or of its second if the first is a space.
            scripts = _scripts_of(codes[starts + ((codes[starts] == ord(" ")) & (ends - starts > 1))])
            is_edge = np.zeros(len(codes), np.bool_)
            is_edge[offsets_of(count_chars(scanner_for("cluster", current_pattern()).split(encoded.texts)[0]))] = True
            inside = ~is_edge[starts] | (starts < np.append(0, ends[:-1]))
            for column, weights in enumerate((np.diff(starts, append=len(text)), None, unknown, inside)):
                self.counts[number, :, column] += np.bincount(scripts, weights, len(SCRIPTS)).astype(np.int64)

            rows = np.repeat(np.arange(texts.number), np.diff(encoded.offsets))
            for row in _lowest(ranks, np.unique(rows[unknown])):
                start = max(text_edges[row], starts[unknown & (rows == row)][0] - _SAMPLE_LENGTH // 3)
                self._offer("", [(ranks[row], text[start : min(text_edges[row + 1], start + _SAMPLE_LENGTH)])])
            if number == 0:
                main = np.bincount(rows * len(SCRIPTS) + scripts, minlength=texts.number * len(SCRIPTS))
                main = main.reshape(texts.number, -1)[:, :-1]
                for script in np.unique(main.argmax(1)):
                    for row in _lowest(ranks, np.flatnonzero((main.argmax(1) == script) & main.any(1))):
                        start, end = text_edges[row : row + 2]
                        self._offer(SCRIPTS[script], [(ranks[row], text[start : min(end, start + _SAMPLE_LENGTH)])])

    def add_input_sample(self, source: str, texts: Texts) -> None:
        row = int(np.argmin(ranks := _ranks_of(texts)))
        if source not in self.by_input or ranks[row] < self.by_input[source][0]:
            self.by_input[source] = int(ranks[row]), texts.select(np.array([row])).joined()[:_SAMPLE_LENGTH]

    def add(self, other: Inspection) -> None:
        self.counts += other.counts
        for source, sample in other.by_input.items():
            self.by_input[source] = min(sample, self.by_input.get(source, sample))
        for kind, samples in other.samples.items():
            self._offer(kind, samples)

    def _offer(self, kind: str, samples: list[tuple[int, str]]) -> None:
        self.samples[kind] = sorted(dict(sorted(self.samples[kind] + samples)).items())[:_SAMPLES_EACH]


def _ranks_of(texts: Texts) -> np.ndarray:
    return (hashes_of(texts.spans) & (1 << 60) - 1) + ((np.diff(texts.offsets) < _USEFUL_SIZE).astype(np.int64) << 60)


def _lowest(ranks: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows[np.argsort(ranks[rows])[:_SAMPLES_EACH]]


def _scripts_of(codes: np.ndarray) -> np.ndarray:
    table = np.bincount(codes)
    present = np.flatnonzero(table)
    table[present] = list(map(script_of, present.tolist()))
    return table[codes]


@cache
def script_of(code: int) -> int:
    return _any_script().match(chr(code)).lastindex - 1


@cache
def _any_script() -> regex.Pattern:
    return regex.compile("|".join(f"({members})" for members in _SCRIPTS.values()))
