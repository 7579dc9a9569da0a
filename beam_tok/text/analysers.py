"""Analysers say where morphemes or words end. Each is loaded once in a process, when it is first used."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any

from beam_tok.errors import BeamTokError, require_extra

Analyser = str | Callable[[str], Iterable[int]]

PACKAGES = {"korean": "kiwipiepy", "thai": "pythainlp"}
# Both libraries slow down sharply on long input, so they get it in bounded pieces.
_PASSAGE = re.compile(r"[^\n]{1,500}(?=\s|\Z)|[^\n]{1,500}")
_THAI_RUN = re.compile("[\u0e01-\u0e4e]{2,1000}")
_HANGUL = re.compile("[\u1100-\u11ff\u3131-\u318e\uac00-\ud7a3]")
_lock = threading.Lock()


def require_installed(analysers: Iterable[Analyser]) -> None:
    for analyser in analysers:
        if isinstance(analyser, str) and analyser in PACKAGES:
            require_extra(f"the {analyser} analyser", PACKAGES[analyser], analyser)


def find_cuts(analyser: Analyser, texts: list[str]) -> Iterator[int]:
    """The positions at which the analyser cuts the texts.

    They count code points, as if the texts were joined into one.
    """
    require_installed([analyser])
    starts = accumulate(map(len, texts), initial=0)
    placed = list(zip(starts, texts, strict=False))
    if callable(analyser):
        return _own_cuts(analyser, placed)
    return _korean_cuts(placed) if analyser == "korean" else _thai_cuts(placed)


def _own_cuts(analyser: Callable[[str], Iterable[int]], placed: list[tuple[int, str]]) -> Iterator[int]:
    for start, text in placed:
        for cut in analyser(text):
            if not hasattr(cut, "__index__") or not 0 <= cut <= len(text):
                raise BeamTokError(f"an analyser must give positions from 0 to {len(text)} here, not {cut!r}")
            yield start + cut


def _korean_cuts(placed: list[tuple[int, str]]) -> Iterator[int]:
    found = ((start + match.start(), match[0]) for start, text in placed for match in _PASSAGE.finditer(text))
    passages = [(start, passage) for start, passage in found if _HANGUL.search(passage)]
    if not passages:
        return
    with _lock:  # Kiwi uses every core by itself, so threads take turns.
        analysed = _kiwi().tokenize(passage for _, passage in passages)
        # A contracted syllable such as 했 holds two morphemes. Cutting at the edges of their spans in the text never
        # splits it.
        edges = [{edge for morpheme in morphemes for edge in (morpheme.start, morpheme.end)} for morphemes in analysed]
    for (start, passage), cuts in zip(passages, edges, strict=True):
        yield from (start + cut for cut in cuts if _HANGUL.search(passage, cut - 1, cut + 1))


def _thai_cuts(placed: list[tuple[int, str]]) -> Iterator[int]:
    with _lock:
        _newmm()
    for start, text in placed:
        for run in _THAI_RUN.finditer(text):
            yield from accumulate(_thai_word_lengths(run[0]), initial=start + run.start())


@lru_cache(1 << 16)
def _thai_word_lengths(run: str) -> tuple[int, ...]:
    return tuple(map(len, _newmm()(run)))


@cache
def _kiwi() -> Any:
    from kiwipiepy import Kiwi

    return Kiwi(num_workers=-1)


@cache
def _newmm() -> Callable[[str], list[str]]:
    # PyThaiNLP's dictionary comes with the package, so it has no need to create a data folder.
    os.environ.setdefault("PYTHAINLP_READ_ONLY", "1")
    from pythainlp.tokenize.newmm import segment

    segment("กา")  # The first call builds the dictionary.
    return segment
