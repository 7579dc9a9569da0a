"""A plain BPE model in Hugging Face's format, where other libraries give the same ids as we do."""

from typing import Any

import numpy as np

from beam_tok.tokenizer.bpe.model import BYTE_TOKENS, PAD, UNK, Model


def model_json(model: Model) -> dict[str, Any]:
    tokens = model.tokens
    decoders = [{"type": "ByteFallback"}] * model.byte_fallback + [{"type": "Fuse"}]
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [],  # listing the special tokens here would let text spell them
        "normalizer": None if model.normalize == "none" else {"type": model.normalize.upper()},
        "pre_tokenizer": {
            "type": "Split",
            "pattern": {"Regex": model.pattern},
            "behavior": "Isolated",
            "invert": False,
        },
        "post_processor": None,
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": {
            "type": "BPE",
            "dropout": None,
            "unk_token": tokens[UNK],
            "continuing_subword_prefix": None,
            "end_of_word_suffix": None,
            "fuse_unk": False,
            "byte_fallback": model.byte_fallback,
            "ignore_merges": False,
            "vocab": {token: index for index, token in enumerate(tokens)},
            "merges": [(tokens[left], tokens[right]) for left, right in model.merges.tolist()],
        },
    }


def config_json(model: Model) -> dict[str, Any]:
    return {
        "tokenizer_class": "PreTrainedTokenizerFast",
        **dict(zip(("unk_token", "bos_token", "eos_token", "pad_token"), model.specials, strict=False)),
        "additional_special_tokens": model.specials[PAD + 1 :],
        "split_special_tokens": True,
        "clean_up_tokenization_spaces": False,
    }


def parse_model(content: dict[str, Any]) -> Model:
    pattern = content["pre_tokenizer"]["pattern"]["Regex"]
    ids, merges, fallback = (content["model"][key] for key in ("vocab", "merges", "byte_fallback"))
    tokens = sorted(ids, key=ids.__getitem__)
    base = tokens[: len(tokens) - len(merges)]
    reserved = sum(len(token) != 1 for token in base)
    pairs = np.array([ids[token] for pair in merges for token in pair], np.int32).reshape(len(merges), 2)
    model = Model(
        specials=tuple(base[: reserved - len(BYTE_TOKENS) * fallback]),
        byte_fallback=bool(fallback),
        alphabet="".join(base[reserved:]),
        merges=pairs,
        normalize=(content["normalizer"] or {"type": "none"})["type"].lower(),
        pattern=pattern,
    )
    model.check()
    if not (model.tokens == tokens and sorted(ids.values()) == list(range(len(ids)))):
        raise ValueError("its vocabulary and merges do not agree")
    # Any other setting would make other libraries give ids that we do not.
    ours = model_json(model.without_merges())
    settings = {key: value for key, value in ours["model"].items() if key not in ("vocab", "merges")}
    added = any(not token["special"] or token["content"] not in model.specials for token in content["added_tokens"])
    if added or content["pre_tokenizer"] != ours["pre_tokenizer"] or not settings.items() <= content["model"].items():
        raise ValueError("its settings have been changed")
    return model
