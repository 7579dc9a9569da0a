"""The options that the command line and the transforms share, with their defaults and their checks.

docs/reference.md explains each option. This module imports nothing heavy, so that `--help` is instant.
"""

import codecs
import math
import os
import re
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from beam_tok.errors import BeamTokError, require_between, require_choice


class ModelKind(NamedTuple):
    """A choice for the `model` option. Classes are named as MODULE:CLASS, and imported when they are needed."""

    model: str
    trainer: str
    unused_options: tuple[str, ...] = ()  # Training options that mean nothing for this kind, and so are refused.


_BPE, _TRAINERS = "beam_tok.tokenizer.bpe.model:BpeModel", "beam_tok.training.trainers"
MODELS = {
    "bpe": ModelKind(_BPE, f"{_TRAINERS}:BpeTrainer"),
    "ngram": ModelKind(_BPE, "beam_tok.training.ngrams:NgramTrainer"),
    "units": ModelKind(_BPE, f"{_TRAINERS}:UnitsTrainer", ("merges",)),
    "word": ModelKind(
        "beam_tok.tokenizer.whole_words:WordModel",
        "beam_tok.training.whole_words:WordTrainer",
        ("merges", "byte_fallback", "unit", "min_char_rate"),
    ),
}
UNITS = ("char", "grapheme", "cluster")
NORMALISATIONS = ("nfc", "none", "nfkc")
ANALYSERS = ("korean", "thai")
RECORDS = ("line", "paragraph", "file")
QUOTINGS = ("standard", "none")
EXPORTS = ("megatron", "packed")
SPECIALS = ("text", "parse")
ROLES = ("unk", "bos", "eos", "pad")
TOKEN_COLUMNS = ("id", "token_ids", "token_count", "unk_count", "fallback_count", "char_count", "source")
# With `base`, these options are refused, because the base tokenizer has settled them.
SETTLED_BY_BASE = {"model", "vocab_size", "merges", "byte_level", "byte_fallback", "normalize", "analyse_on_encode"}
SETTLED_BY_BASE |= {"special_tokens", *(f"{role}_token" for role in ROLES)}
DEFAULT_VOCAB_SIZE = 32_000
WEIGHT_SCALE = 10_000  # A weight is held as a whole number of ten-thousandths, so that sums are exact.
MAX_WEIGHT = 1000
MAX_VOCAB_SIZE = 2_000_000  # The encoder packs each id into 21 bits.


@dataclass(frozen=True, kw_only=True)
class CountOptions:
    """The options that decide which words are counted in a corpus."""

    byte_level: bool = False
    normalize: str = ""  # The default is "nfc", or "none" with `byte_level`.
    sample: float = 1.0
    weights: Any = ()  # Given as a dict from names to factors or shares, and kept as a tuple of pairs.
    weight_field: str | None = None
    analysers: Any = ()  # Each is a name, or a function from a text to the positions at which to cut it.
    max_memory: int | str = "2G"
    specials: str | None = None
    special_tokens: tuple[str, ...] = ()
    unk_token: str = "<UNK>"
    bos_token: str = "<BOS>"
    eos_token: str = "<EOS>"
    pad_token: str = "<PAD>"

    def __post_init__(self) -> None:
        # tiktoken and llama.cpp do not normalise, so a byte-level tokenizer that did would give other ids in them.
        _set(self, "normalize", self.normalize or ("none" if self.byte_level else "nfc"))
        _set(self, "max_memory", parse_size("max_memory", self.max_memory))
        _set(self, "weights", tuple((str(name), factor) for name, factor in dict(self.weights).items()))
        _set(self, "analysers", tuple(sorted(_as_tuple(self.analysers), key=analyser_name)))
        _set(self, "special_tokens", tuple(t for t in _as_tuple(self.special_tokens) if t not in self.roles.values()))
        for analyser in self.analysers:
            if not callable(analyser):
                require_choice("analysers", analyser, ANALYSERS)
        require_choice("normalize", self.normalize, NORMALISATIONS)
        check_specials(self.specials)
        require_between("sample", self.sample, 1e-9, 1)
        for _, weight in self.weights:
            if target_share(weight) is None:
                require_between("weights", weight or 1, 1 / WEIGHT_SCALE, MAX_WEIGHT)
        if self.weight_field and not self.weights:
            raise BeamTokError("`weight_field` needs `weights` for at least one of that field's values")
        if int(self.max_memory) < 64 << 10:
            raise BeamTokError("`max_memory` is too small: give it with a unit, such as 256M")
        for token in self.all_special_tokens:
            # A one-character special token could not be told from that character in the alphabet.
            if len(token) < 2 or re.fullmatch(r"<0x..>|.*[\ud800-\udfff].*", token, re.DOTALL):
                raise BeamTokError(f"special token {token!r} must be two or more characters, and no byte token")

    @property
    def weight_columns(self) -> tuple[str, ...]:
        """The column that must be read for `weight_field`, if any. Every batch has `source`."""
        return () if self.weight_field in (None, "source") else (self.weight_field,)

    @property
    def roles(self) -> dict[str, str]:
        """The token for each of unk, bos, eos and pad. One token may fill several roles."""
        return {role: getattr(self, f"{role}_token") for role in ROLES}

    @property
    def all_special_tokens(self) -> tuple[str, ...]:
        """Each special token once, in order of id. The unknown token is always id 0."""
        return _as_tuple([*self.roles.values(), *self.special_tokens])

    @property
    def parsed_tokens(self) -> list[str]:
        """The special tokens that counting takes out of the text."""
        return sorted(self.all_special_tokens) if self.specials == "parse" else []


@dataclass(frozen=True, kw_only=True)
class TrainOptions(CountOptions):
    """The options that decide which tokenizer is trained from the counted words."""

    model: str = "bpe"
    vocab_size: int | str | None = None  # The only string allowed is "auto".
    merges: int | None = None
    unit: str = "cluster"
    min_frequency: int = 2
    min_char_rate: float = 1e-7
    require_chars: str = ""
    max_token_length: int = 64
    byte_fallback: bool = False
    analyse_on_encode: bool = False
    base: Any = None  # This is the path or hub name of a tokenizer to extend.
    add: int | None = None
    scripts: tuple[str, ...] = ()
    keep_split: bool = False
    phrases: float = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_extension()
        self._check_phrases()
        require_choice("model", self.model, MODELS)
        for name in MODELS[self.model].unused_options:
            if getattr(self, name) != getattr(TrainOptions, name):
                raise BeamTokError(f"`{name}` does not apply to `model` {self.model}")
        if self.byte_level and (self.model != "bpe" or self.byte_fallback or self.analyse_on_encode):
            raise BeamTokError("`byte_level` cannot go with another `model`, `byte_fallback` or `analyse_on_encode`")
        if self.vocab_size is not None and self.merges is not None:
            raise BeamTokError("give `vocab_size` or `merges`, not both")
        if self.vocab_size is None and self.merges is None:
            _set(self, "vocab_size", DEFAULT_VOCAB_SIZE)
        if self.analyse_on_encode and not self.analysers:
            raise BeamTokError("`analyse_on_encode` needs `analysers`")
        if re.search(r"[\ud800-\udfff]", self.require_chars):
            raise BeamTokError("`require_chars` is not valid Unicode text")
        require_choice("unit", self.unit, UNITS)
        require_between("min_frequency", self.min_frequency, 1, 2**62)
        require_between("min_char_rate", self.min_char_rate, 0, 1)
        require_between("max_token_length", self.max_token_length, 1, 1024)
        require_between("merges", self.merges or 0, 0, MAX_VOCAB_SIZE)
        if isinstance(self.vocab_size, str):
            if self.vocab_size != "auto":
                raise BeamTokError(f"`vocab_size` must be a whole number or auto, not {self.vocab_size!r}")
        elif self.vocab_size is not None:
            smallest = 2 * (len(self.all_special_tokens) + 1) + 256 * (self.byte_fallback or self.byte_level)
            smallest = math.ceil(smallest / (1 - self.phrases))  # The stage before the phrases needs that many.
            if self.vocab_size < smallest and self.base is None:
                raise BeamTokError(f"`vocab_size` {self.vocab_size} is too small: the least is {smallest}")
            require_between("vocab_size", self.vocab_size, 1, MAX_VOCAB_SIZE)

    def _check_extension(self) -> None:
        _set(self, "scripts", _as_tuple(self.scripts))
        if self.base is None:
            if given := [name for name in ("add", "scripts", "keep_split") if getattr(self, name) not in (None, (), 0)]:
                raise BeamTokError(f"`{given[0]}` applies only with `base`")
            return
        _set(self, "base", os.fspath(self.base))
        if self.add is None:
            raise BeamTokError("`base` needs `add`, the number of tokens to add")
        require_between("add", self.add, 1, MAX_VOCAB_SIZE)
        for script in self.scripts:
            if not _is_script(script):
                raise BeamTokError(f"`scripts` takes Unicode's names, such as Thai, Hangul or Han, and not {script!r}")

    def _check_phrases(self) -> None:
        require_between("phrases", self.phrases, 0, 0.5)
        clashes = {name: getattr(self, name) for name in ("analysers", "scripts", "keep_split")}
        clashes |= {"merges": self.merges is not None, "vocab_size": self.vocab_size == "auto"}
        clashes |= {"model": self.model != "bpe", "normalize": self.normalize == "nfkc"}
        if self.phrases and (name := next(filter(clashes.get, clashes), None)):
            raise BeamTokError(f"`phrases` cannot go with this choice of `{name}`")

    def to_json(self) -> dict[str, Any]:
        """The options as training.json records them."""
        return {field.name: getattr(self, field.name) for field in fields(self)} | {
            "special_tokens": list(self.special_tokens),
            "analysers": list(map(analyser_name, self.analysers)),
            "scripts": list(self.scripts),
            "weights": dict(self.weights),
            "specials": self.specials or "text",
        }

    @property
    def most_tokens(self) -> int:
        return self.vocab_size if isinstance(self.vocab_size, int) else MAX_VOCAB_SIZE


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options that decide how files become records."""

    text_field: Any = "text"  # Several fields, whose texts are joined, are kept as a tuple.
    id_field: str = "id"
    keep_columns: tuple[str, ...] = ()
    format: str | None = None
    record: str = "line"
    encoding: str = "utf-8"
    separator: str | None = None
    quoting: str | None = None
    max_record_size: int | str = "256M"
    max_reject_rate: float = 0.01

    def __post_init__(self) -> None:
        if not (names := _as_tuple(self.text_field)):
            raise BeamTokError("`text_field` must name at least one field")
        _set(self, "text_field", names if len(names) > 1 else names[0])
        _set(self, "keep_columns", check_kept(self.keep_columns, self.text_field))
        _set(self, "max_record_size", parse_size("max_record_size", self.max_record_size))
        try:
            "".encode(self.encoding)
        except LookupError:
            raise BeamTokError(f"`encoding` {self.encoding!r} is not a known text encoding") from None
        _set(self, "encoding", codecs.lookup(self.encoding).name.removesuffix("-sig"))
        require_choice("record", self.record, RECORDS)
        require_between("max_record_size", int(self.max_record_size), 1, 1 << 30)
        require_between("max_reject_rate", self.max_reject_rate, 0, 1)
        require_choice("quoting", self.quoting or QUOTINGS[0], QUOTINGS)
        _set(self, "separator", "\t" if self.separator in ("tab", "\\t") else self.separator)
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise BeamTokError(f"`separator` must be one character, or tab, and not {self.separator!r}")

    @property
    def text_fields(self) -> tuple[str, ...]:
        return _as_tuple(self.text_field)


@dataclass(frozen=True, kw_only=True)
class EncodeOptions:
    """The options that decide, with the tokenizer, which ids a record gets."""

    bos: bool = False
    eos: bool = False
    specials: str | None = None

    def __post_init__(self) -> None:
        check_specials(self.specials)


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """The options that decide, with a dataset's rows, which bytes an export has."""

    to: str
    length: int | None = None
    shuffle: int | None = None  # This is the seed. Without one, the documents keep their order.
    validation: float = 0

    def __post_init__(self) -> None:
        require_choice("to", self.to, EXPORTS)
        if (self.to == "packed") != (self.length is not None):
            raise BeamTokError(
                "`to` packed needs `length`" if self.length is None else "`length` is only for `to` packed"
            )
        if isinstance(self.shuffle, bool):
            raise BeamTokError("`shuffle` takes a seed, such as 0")
        require_between("length", 1 if self.length is None else self.length, 1, 1 << 24)
        require_between("shuffle", self.shuffle or 0, 0, 2**63 - 1)
        if not 0 <= self.validation < 1:
            raise BeamTokError(f"`validation` must be a share from 0 to under 1, such as 0.01, not {self.validation}")
        _set(self, "validation", float(self.validation))


def target_share(weight: float | str) -> float | None:
    """The share that a weight such as "40%" asks for. It is None for a factor."""
    if not isinstance(weight, str):
        return None
    if not (match := re.fullmatch(r"(\d+\.?\d*|\.\d+) ?%", weight)) or float(match[1]) > 100:
        raise BeamTokError(f"each of `weights` must be a number, or a share from 0% to 100%, not {weight!r}")
    return float(match[1]) / 100


def check_kept(columns: Any, text_field: str) -> tuple[str, ...]:
    for name in (columns := _as_tuple(columns)):
        if name in (*TOKEN_COLUMNS, "tokenizer"):
            raise BeamTokError(f"cannot keep column {name!r}: the dataset has its own column of that name")
        if name == "text" and text_field != "text":
            raise BeamTokError(f"cannot keep column 'text' while the text is read from {text_field!r}")
    return columns


def check_specials(choice: str | None) -> str | None:
    require_choice("specials", "text" if choice is None else choice, SPECIALS)
    return choice


def check_rate(name: str, rate: float | None) -> float | None:
    require_between(name, rate or 0, 0, 1)
    return rate


def parse_size(name: str, size: int | str) -> int:
    """A size in bytes.

    >>> parse_size("max_memory", "1.5K")
    1536
    """
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", str(size).upper())
    if not match:
        raise BeamTokError(f"`{name}` must be a size such as 256M or 2G, not {size!r}")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))


def analyser_name(analyser: Any) -> str:
    """Files store this name and never the function itself, so opening a file cannot run code."""
    if isinstance(analyser, str):
        return analyser
    named = analyser if hasattr(analyser, "__qualname__") else getattr(analyser, "func", type(analyser))
    return f"{named.__qualname__}()"


def _is_script(name: str) -> bool:
    import regex

    try:
        return name.replace("_", "").isalpha() and bool(regex.compile(rf"\p{{Script={name}}}"))
    except regex.error:
        return False


def _as_tuple(names: Any) -> tuple[Any, ...]:
    return (names,) if isinstance(names, str) or callable(names) else tuple(dict.fromkeys(names))


def _set(options: object, name: str, value: Any) -> None:
    object.__setattr__(options, name, value)  # The dataclass is frozen.
