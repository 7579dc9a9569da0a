"""A base's vocabulary with what has been learnt so far, in the form that the rounds of training work on."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np
import xxhash

from beam_tok.tables.symbol_table import symbols_of, with_symbols
from beam_tok.tables.word_index import hashes_of
from beam_tok.tables.word_table import WordTable
from beam_tok.text.texts import Texts, offsets_of
from beam_tok.text.utf8 import CODE_POINTS, code_points
from beam_tok.tokenizer.bpe.encoder import encode_distinct
from beam_tok.tokenizer.bpe.engine import Engine, shared_engine
from beam_tok.tokenizer.bpe.pieces import Pieces
from beam_tok.tokenizer.bpe.word_encoder import build_tables
from beam_tok.tokenizer.pretrained.compiling import read_spaces_as_marks
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.training.extension.base import read_base, read_base_vocabulary
from beam_tok.training.extension.marks import chars_of
from beam_tok.training.growing import Growing


@dataclass(frozen=True, eq=False)
class GrowingBase(Growing):
    """Its pieces are the base's alphabet, the new characters, the base's merges, and then the new merges."""

    base: Tokenizer
    scripts: tuple[str, ...]
    new_chars: str = ""
    merges: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int32))
    most_words: int | None = None

    @property
    def new_ids(self) -> int:
        return len(self.new_chars) + len(self.merges)

    @property
    def pieces(self) -> list[str]:
        return self.all_pieces.texts

    @property
    def forbidden(self) -> frozenset[str]:
        return read_base_vocabulary(self.base).reserved

    @cached_property
    def all_pieces(self) -> Pieces:
        old = read_base_vocabulary(self.base).vocabulary.pieces
        texts = [*old.texts[: old.first_merged], *self.new_chars, *old.texts[old.first_merged :]]
        for left, right in self.merges.tolist():
            texts.append(texts[left] + texts[right])
        renumbered = old.merges + len(self.new_chars) * (old.merges >= old.first_merged)
        return old._replace(texts=texts, merges=np.concatenate((renumbered, self.merges), dtype=np.int32))

    def char_counts_of_pieces(self) -> list[int]:
        if not self.all_pieces.is_byte_level:
            return super().char_counts_of_pieces()
        return [len(piece.encode("latin-1").translate(None, bytes(range(0x80, 0xC0)))) for piece in self.pieces]

    def may_be_learnt(self) -> list[bool]:
        """With `scripts`, no token of ASCII alone is made. So ASCII text keeps the base's ids."""
        return [not (self.scripts and piece.replace("▁", " ").isascii()) for piece in self.pieces]

    def with_alphabet(self, chars: str) -> GrowingBase:
        """Add the characters that the base lacks. An ASCII one that it spells as a byte, such as "\\n", stays so."""
        old = read_base_vocabulary(self.base).vocabulary.pieces
        known = {*old.texts[: old.first_merged], *self.forbidden}
        lacking = (c for c in chars if c not in known and not c.isascii() and _learnt_from(self.scripts)[ord(c)])
        return self if old.is_byte_level else replace(self, new_chars="".join(lacking))

    def extended(self, merges: np.ndarray) -> GrowingBase:
        return replace(self, merges=np.concatenate((self.merges, merges), dtype=np.int32)) if len(merges) else self

    def to_symbols(self, table: WordTable) -> WordTable:
        key = xxhash.xxh3_128_hexdigest(self.new_chars.encode() + self.merges.tobytes())
        engine = shared_engine(f"{self.base.fingerprint} {key}", self._build_engine)
        if engine.whole_words.number:  # The base gives these words their ids without merging, so they teach nothing.
            is_whole = np.isin(hashes_of(table.words.spans), hashes_of(engine.whole_words.spans))
            table = table.select(np.flatnonzero(~is_whole)) if is_whole.any() else table
        encoded = with_symbols(table, *encode_distinct(engine.tables, table.words))
        if self.scripts:
            self._hide_other_scripts(engine, table.words, symbols_of(encoded))
        return encoded

    def _hide_other_scripts(self, engine: Engine, words: Texts, symbols: np.ndarray) -> None:
        """Turn each symbol that covers text of another script into the unknown one, which is never merged."""
        is_other = ~_learnt_from(self.scripts)[code_points(words.joined())]
        if engine.is_byte_level:
            data = words.data[: words.size]
            is_other = is_other[np.cumsum(data & 0xC0 != 0x80) - 1][engine.tables.symbol_table[data] != 0]
        others_before = offsets_of(is_other)[offsets_of(engine.tables.lengths[symbols])]
        symbols[np.diff(others_before) > 0] = 0

    def _build_engine(self) -> Engine:
        tables, (content, _, steps) = build_tables(self.all_pieces), read_base(self.base)
        read_spaces_as_marks(tables, steps)
        whole = self.forbidden if content["model"].get("ignore_merges") else ()
        words = Texts.from_bytes([word.encode("latin-1") for word in whole])
        return Engine(steps.normalize, (), tables, tables.lengths, -1, whole_words=words)

    def __reduce__(self) -> tuple[object, ...]:
        return GrowingBase, (self.base, self.scripts, self.new_chars, self.merges, self.most_words)


@cache
def _learnt_from(scripts: tuple[str, ...]) -> np.ndarray:
    """For each code point, whether a new token may hold it. A space and the marks that scripts share always may."""
    allowed = np.full(CODE_POINTS, not scripts)
    if scripts:
        allowed[[ord(" "), *chars_of([*scripts, "Inherited"])]] = True
    return allowed
