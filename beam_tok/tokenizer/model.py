"""What every kind of model provides. A model is all that decides the ids of a text."""

import json
from array import array
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from beam_tok.text.added_tokens import AddedToken
from beam_tok.tokenizer.encoder import Encoder

HF_FILE, CONFIG_FILE, OWN_FILE = "tokenizer.json", "tokenizer_config.json", "model.json"
FORMAT_VERSION = 2  # This is the version of model.json and of training.json.
UNK = 0  # This is the unknown token's id in every model that we train.
BYTE_TOKENS = tuple(f"<0x{byte:02X}>" for byte in range(256))


# A decoder gives the text of the ids. It raises OverflowError for an id beyond the vocabulary.
Decoder = Callable[[array[int]], str]


class Model(Protocol):
    """A model never changes, and it pickles, because it travels to the workers."""

    @property
    def tokens(self) -> list[str]:
        """Each token's spelling, by id."""

    @property
    def fingerprint(self) -> str:
        """A hash that is equal for models that give the same ids, however their files are laid out."""

    @property
    def added_tokens(self) -> tuple[AddedToken, ...]: ...

    @property
    def roles(self) -> Mapping[str, str]:
        """The token for each of "unk", "bos", "eos" and "pad" that the model has."""

    @property
    def normal_form(self) -> str:
        """The form that the texts of an encoder's result are in: "nfc", "nfkc" or "none"."""
        return "none"

    def new_encoder(self, *, parse_specials: bool) -> Encoder: ...

    def new_decoder(self, *, keep_special: bool) -> Decoder: ...

    def files(self) -> dict[str, bytes]:
        """The files to save, by name. The last one is the model itself."""

    @property
    def size(self) -> int:
        return len(self.tokens)

    @property
    def engine_name(self) -> str:
        """What encodes with this model, for the summary."""
        return "beam_tok"

    @property
    def extras(self) -> tuple[str, ...]:
        """The extras of beam_tok that encoding with this model needs."""
        return ()

    def string_encoder(self, encoder: Encoder) -> Callable[[str], list[int]]:
        """The quickest way to encode one string that holds no added token. Each thread needs its own."""
        return encoder.encode_string

    def merged_ids(self) -> list[list[int]]:
        """For each token that a merge makes, in order of rank, the ids that it joins."""
        return []


def roles_in(config: Mapping[str, Any]) -> dict[str, str]:
    """The roles that a tokenizer_config.json gives. BERT calls its first and last tokens cls and sep."""
    roles = {}
    for role, names in {"unk": ["unk"], "bos": ["bos", "cls"], "eos": ["eos", "sep"], "pad": ["pad"]}.items():
        if token := next(filter(None, (config.get(f"{name}_token") for name in names)), None):
            roles[role] = token["content"] if isinstance(token, dict) else token
    return roles


def read_added_tokens(entries: list[dict[str, Any]]) -> tuple[AddedToken, ...]:
    return tuple(AddedToken(**{name: entry[name] for name in AddedToken._fields}) for entry in entries)


def to_json_bytes(content: Any) -> bytes:
    return json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"
