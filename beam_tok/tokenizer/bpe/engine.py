"""All that the BPE encoder needs to run a model, whether we trained the model or someone else did."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from beam_tok.text.scanner import Scanner
from beam_tok.text.texts import Texts
from beam_tok.text.words import WordSplitter
from beam_tok.tokenizer.bpe.word_encoder import Tables

_ENGINES_KEPT = 4


class Prefix(NamedTuple):
    """When a space is put before a text, so that its first word is spelled like any other."""

    when: str = "never"  # With "always", text after an added token gets one too. With "first", it does not.
    unless_after: str = ""  # A text that starts with one of these characters gets none.


class Engine(NamedTuple):
    normalize: str
    splitters: tuple[Scanner | WordSplitter, ...]  # Each one splits the pieces that the one before has made.
    tables: Tables
    lengths: np.ndarray  # For each id, how many symbols of the text it covers.
    unk_id: int  # This is -1 if no id stands for unknown text.
    prefix: Prefix = Prefix()
    # A word that is one of these gets its id without merging, which would give other ids.
    whole_words: Texts = Texts.from_bytes([])
    whole_word_ids: np.ndarray = np.empty(0, np.int64)

    @property
    def is_byte_level(self) -> bool:
        return len(self.tables.symbol_table) == 256


_engines: OrderedDict[str, Engine] = OrderedDict()
_lock = threading.Lock()


def shared_engine(key: str, build: Callable[[], Engine]) -> Engine:
    """An engine is built once in a process, however many workers ask for it."""
    with _lock:
        if key not in _engines:
            _engines[key] = build()
            if len(_engines) > _ENGINES_KEPT:
                _engines.popitem(last=False)
        return _engines[key]
