"""The word split, with the further cuts that analysers or a vocabulary of whole words ask for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beam_tok.text.analysers import Analyser, find_cuts
from beam_tok.text.pattern import is_our_pattern, read_pattern
from beam_tok.text.scanner import Scanner
from beam_tok.text.scanner_tables import scanner_for
from beam_tok.text.texts import Texts


def split_in_turn(splitters: Sequence[Scanner | WordSplitter], texts: Texts) -> tuple[Texts, np.ndarray]:
    """Let each splitter split the pieces that the one before has made."""
    words, firsts = splitters[0].split(texts)
    for splitter in splitters[1:]:
        words, firsts_of_pieces = splitter.split(words)
        firsts = firsts_of_pieces[firsts]
    return words, firsts


class WordSplitter(NamedTuple):
    pattern: str
    analysers: tuple[Analyser, ...] = ()
    spaces_apart: bool = False  # If so, a word's leading space becomes a word of its own.
    earlier_patterns: tuple[str, ...] = ()  # Some tokenizers split in several steps. These come before `pattern`.

    def split(self, texts: Texts) -> tuple[Texts, np.ndarray]:
        """The words of all the texts, and where each text's words start, as `Scanner.split` gives them."""
        scanners = [scanner_for("word", pattern) for pattern in (*self.earlier_patterns, self.pattern)]
        words, firsts = split_in_turn(scanners, texts)
        if not (self.analysers or self.spaces_apart):
            return words, firsts
        starts = words.offsets[:-1]
        is_edge = np.zeros(texts.size + 1, np.bool_)
        if self.analysers:
            is_edge[self._analysed(texts)] = True
        for space in self._leading_spaces():
            is_led = np.logical_and.reduce([texts.data[starts + at] == byte for at, byte in enumerate(space)])
            is_edge[starts[is_led] + len(space)] = self.spaces_apart
        is_edge[words.offsets] = True
        edges = np.flatnonzero(is_edge).astype(np.uint32)
        return Texts(texts.data, edges), np.searchsorted(edges, texts.offsets).astype(np.uint32)

    def _leading_spaces(self) -> list[bytes]:
        ranges = read_pattern(self.pattern)["space"] if is_our_pattern(self.pattern) else ((0x20, 0x21),)
        return [chr(code).encode() for span in ranges for code in range(*span)]

    def _analysed(self, texts: Texts) -> np.ndarray:
        """The byte offsets at which the analysers cut. A cut that would fall inside a cluster is left out."""
        strings = texts.to_strings()
        cuts = np.concatenate([np.fromiter(find_cuts(analyser, strings), np.int64) for analyser in self.analysers])
        chars, clusters = (scanner_for(unit, self.pattern).split(texts)[0] for unit in ("char", "cluster"))
        cuts = chars.offsets[cuts]
        return cuts[clusters.offsets[np.searchsorted(clusters.offsets, cuts)] == cuts]
