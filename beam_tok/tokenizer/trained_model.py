"""What the models that we train have in common, and their shared part of model.json."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import xxhash

from beam_tok.errors import BeamTokError
from beam_tok.options import ANALYSERS, MAX_VOCAB_SIZE, NORMALISATIONS, ROLES, analyser_name
from beam_tok.text.added_tokens import AddedToken
from beam_tok.text.analysers import Analyser, require_installed
from beam_tok.text.pattern import read_pattern
from beam_tok.text.texts import Texts
from beam_tok.tokenizer.added_token_encoder import with_added_tokens
from beam_tok.tokenizer.decoder import table_decoder
from beam_tok.tokenizer.encoder import Encoder
from beam_tok.tokenizer.model import FORMAT_VERSION, OWN_FILE, UNK, Decoder, Model, to_json_bytes


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainedModel(Model):
    """The special tokens have the first ids. A subclass supplies the other tokens, and the encoder for plain text."""

    kind: ClassVar[str]  # Its row in `options.MODELS`, by which model.json names the class.

    specials: tuple[str, ...]
    role_tokens: Mapping[str, str]
    normalize: str
    pattern: str  # The word split, as a regular expression.
    analysers: tuple[Analyser, ...] = ()  # Only those that encoding uses.

    @property
    def roles(self) -> Mapping[str, str]:
        return self.role_tokens

    @property
    def added_tokens(self) -> tuple[AddedToken, ...]:
        return tuple(AddedToken(index, token) for index, token in enumerate(self.specials))

    @property
    def normal_form(self) -> str:
        return self.normalize

    @property
    def extras(self) -> tuple[str, ...]:
        return tuple(analyser for analyser in self.analysers if isinstance(analyser, str))

    def new_encoder(self, *, parse_specials: bool) -> Encoder:
        require_installed(self.analysers)
        return with_added_tokens(self.text_encoder(), self.added_tokens, self.normalize, parse_specials=parse_specials)

    def new_decoder(self, *, keep_special: bool) -> Decoder:
        spellings = self.spellings()
        if not keep_special:
            first_hidden = UNK + self.has_unknowns  # <UNK> stands for lost text, so it is shown.
            spellings[first_hidden : len(self.specials)] = [b""] * (len(self.specials) - first_hidden)
        return table_decoder(Texts.from_bytes(spellings))

    def files(self) -> dict[str, bytes]:
        shared = {
            "format_version": FORMAT_VERSION,
            "kind": self.kind,
            "normalize": self.normalize,
            "pattern": self.pattern,
            "analysers": list(map(analyser_name, self.analysers)),
            "specials": self.specials,
            "roles": dict(self.roles),
        }
        return {OWN_FILE: to_json_bytes(shared | self.vocabulary_json())}

    @classmethod
    def from_json(cls, content: dict[str, Any], own_analysers: Iterable[Analyser]) -> Self:
        """From the contents of model.json. Raises ValueError, or a look-up error, if they are damaged."""
        available = {analyser_name(analyser): analyser for analyser in (*ANALYSERS, *own_analysers)}
        if missing := [name for name in content["analysers"] if name not in available]:
            raise BeamTokError(f"this model encodes with the analyser {missing[0]}: give it to Tokenizer.load")
        specials = tuple(content["specials"])
        model = cls(
            specials=specials,
            role_tokens=dict(content.get("roles") or zip(ROLES, specials, strict=False)),  # Version 1 went by order.
            normalize=content["normalize"],
            pattern=content["pattern"],
            analysers=tuple(available[name] for name in content["analysers"]),
            **cls.vocabulary_fields(content),
        )
        model.check()
        return model

    def check(self) -> None:
        """Raise ValueError if a model that was read from a file holds anything that the kernels could not take."""
        read_pattern(self.pattern)
        if len(set(self.tokens)) < len(self.tokens) or not all(isinstance(t, str) and t for t in self.tokens):
            raise ValueError("its vocabulary and merges do not agree: a token is empty, or is made twice")
        if not self.specials or len(self.tokens) > MAX_VOCAB_SIZE or self.normalize not in NORMALISATIONS:
            raise ValueError("its special tokens, size or normaliser are not beam_tok's")

    def hash_of(self, reserved: tuple[str, ...], alphabet: str, merges: np.ndarray, extras: list[Any] | None) -> str:
        """The fingerprint. Stored datasets hold it, so the way that it is computed must never change."""
        settings = "\0".join((self.normalize, self.pattern, *reserved, alphabet, ""))
        if extras is not None:
            settings += json.dumps([*extras, list(map(analyser_name, self.analysers))])
        return xxhash.xxh3_128_hexdigest(settings.encode() + merges.astype("<i4").tobytes())

    @property
    def has_unknowns(self) -> bool:
        """Whether id 0 means unknown text. It does not if the model can spell all text and that id has another role."""
        return True

    def spellings(self) -> list[bytes]:
        """The bytes that each id decodes to."""
        return [token.encode() for token in self.tokens]

    def text_encoder(self) -> Encoder:
        raise NotImplementedError

    def vocabulary_json(self) -> dict[str, Any]:
        """The subclass's own fields of model.json."""
        raise NotImplementedError

    @staticmethod
    def vocabulary_fields(content: dict[str, Any]) -> dict[str, Any]:
        """The subclass's own constructor arguments, from the contents of model.json."""
        raise NotImplementedError
