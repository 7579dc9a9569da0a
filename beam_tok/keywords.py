"""The options as keyword arguments, so that an editor can complete them and check their types.

Their defaults and checks are in `options`.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

Specials = Literal["text", "parse"]
_Analyser = str | Callable[[str], Iterable[int]]


class CountKeywords(TypedDict, total=False):
    byte_level: bool
    normalize: Literal["nfc", "none", "nfkc"]
    sample: float
    weights: Mapping[Any, float | str]
    weight_field: str | None
    analysers: _Analyser | Sequence[_Analyser]
    max_memory: int | str
    specials: Specials | None
    special_tokens: Sequence[str]
    unk_token: str
    bos_token: str
    eos_token: str
    pad_token: str


class TrainKeywords(CountKeywords, total=False):
    model: str
    vocab_size: int | Literal["auto"] | None
    merges: int | None
    unit: Literal["char", "grapheme", "cluster"]
    min_frequency: int
    min_char_rate: float
    require_chars: str
    max_token_length: int
    byte_fallback: bool
    analyse_on_encode: bool
    base: str | os.PathLike[str] | None
    add: int | None
    scripts: Sequence[str]
    keep_split: bool
    phrases: float


class ReadKeywords(TypedDict, total=False):
    text_field: str | Sequence[str]
    id_field: str
    keep_columns: Sequence[str]
    format: str | None
    record: Literal["line", "paragraph", "file"]
    encoding: str
    separator: str | None
    quoting: Literal["standard", "none"] | None
    max_record_size: int | str
    max_reject_rate: float


class TrainFilesKeywords(TrainKeywords, ReadKeywords):
    pass
