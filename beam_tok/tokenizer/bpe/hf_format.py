"""Our BPE model in Hugging Face's format, from which other libraries give the same ids as we do."""

from typing import TYPE_CHECKING, Any

import numpy as np

from beam_tok.options import ROLES, CountOptions
from beam_tok.text.pattern import read_pattern
from beam_tok.tokenizer.model import BYTE_TOKENS, UNK, roles_in

if TYPE_CHECKING:
    from beam_tok.tokenizer.bpe.model import BpeModel

_HARMLESS = ("truncation", "padding", "post_processor", "added_tokens")


def tokenizer_json(model: BpeModel) -> dict[str, Any]:
    tokens, content = model.tokens, settings_json(model)
    content["model"] |= {
        "vocab": {token: index for index, token in enumerate(tokens)},
        "merges": [(tokens[left], tokens[right]) for left, right in model.merges.tolist()],
    }
    return content


def config_json(model: BpeModel) -> dict[str, Any]:
    config = dict(model.hf_config) or {
        "tokenizer_class": "PreTrainedTokenizerFast",
        **{f"{role}_token": token for role, token in model.roles.items()},
        "additional_special_tokens": [token for token in model.specials if token not in model.roles.values()],
        "clean_up_tokenization_spaces": False,
    }
    # Version 1 set this, which made `apply_chat_template` spell special tokens as text.
    config.pop("split_special_tokens", None)
    return config


def model_fields(content: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """The arguments for a BpeModel, from the contents of tokenizer.json and tokenizer_config.json."""
    ids, merges, fallback = (content["model"][key] for key in ("vocab", "merges", "byte_fallback"))
    read_pattern(pattern := content["pre_tokenizer"]["pattern"]["Regex"])
    unmerged = sorted(ids, key=ids.__getitem__)[: len(ids) - len(merges)]
    reserved = sum(len(token) != 1 for token in unmerged)
    specials = tuple(unmerged[: reserved - len(BYTE_TOKENS) * fallback])
    if config:
        roles = roles_in(config)
    elif content["added_tokens"]:
        roles = {role: token for role, token in CountOptions().roles.items() if token in specials}
    else:  # Version 1 listed no added tokens, and always gave the four roles the first four ids.
        roles = dict(zip(ROLES, specials, strict=False))
    return {
        "specials": specials,
        "role_tokens": roles,
        "byte_fallback": bool(fallback),
        "alphabet": "".join(unmerged[reserved:]),
        "merges": np.array([ids[token] for pair in merges for token in pair], np.int32).reshape(len(merges), 2),
        "normalize": (content["normalizer"] or {"type": "none"})["type"].lower(),
        "pattern": pattern,
        "hf_settings": {name: content[name] for name in _HARMLESS if content.get(name)},
        "hf_config": config,
    }


def check_agreement(model: BpeModel, content: dict[str, Any]) -> None:
    """Raise ValueError if the file has anything that would make other libraries give other ids than the model."""
    if content["model"]["vocab"] != dict(zip(model.tokens, range(model.size), strict=True)):
        raise ValueError("its vocabulary and merges do not agree")
    ours = settings_json(model)
    if (
        any(not token["special"] or token["content"] not in model.specials for token in content["added_tokens"])
        or any(content[name] != ours[name] for name in ("pre_tokenizer", "decoder"))
        or not ours["model"].items() <= content["model"].items()
    ):
        raise ValueError("its settings have been changed")


def settings_json(model: BpeModel) -> dict[str, Any]:
    """All of tokenizer.json but the vocabulary and the merges."""
    decoders = [{"type": "ByteFallback"}] * model.byte_fallback + [{"type": "Fuse"}]
    return {
        "version": "1.0",
        "truncation": model.hf_settings.get("truncation"),
        "padding": model.hf_settings.get("padding"),
        "added_tokens": [token._asdict() for token in model.added_tokens],
        "normalizer": None if model.normalize == "none" else {"type": model.normalize.upper()},
        "pre_tokenizer": {
            "type": "Split",
            "pattern": {"Regex": model.pattern},
            "behavior": "Isolated",
            "invert": False,
        },
        "post_processor": model.hf_settings.get("post_processor"),
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": {
            "type": "BPE",
            "dropout": None,
            "unk_token": model.specials[UNK],
            "continuing_subword_prefix": None,
            "end_of_word_suffix": None,
            "fuse_unk": False,
            "byte_fallback": model.byte_fallback,
            "ignore_merges": False,
        },
    }
