"""Facts about vocabularies themselves, which need no corpus."""

from collections import Counter
from typing import Any

from beam_tok.options import TrainOptions
from beam_tok.report.inspection import SCRIPTS, script_of
from beam_tok.tokenizer.model import BYTE_TOKENS
from beam_tok.tokenizer.tokenizer import Tokenizer

_LONGEST_SHOWN = 12
_NO_SCRIPT = "Special tokens and bytes"


def reserved_tokens(tokenizer: Tokenizer) -> set[str]:
    """The tokens that stand for no text of their own: special tokens, byte tokens, and "" for an id that is unused."""
    return {"", *BYTE_TOKENS, *(token.content for token in tokenizer.model.added_tokens if token.special)}


def token_texts(tokenizer: Tokenizer) -> list[str | None]:
    """The text of each id, or None for a special token or one that holds part of a character.

    Texts can be compared between tokenizers, and spellings cannot: " the" may be spelled "Ġthe" or "▁the".
    """
    reserved = reserved_tokens(tokenizer)

    def text_of(index: int) -> str | None:
        # Some tokenizers drop a space at the start of the text, so the token is decoded after a copy of itself.
        text = tokenizer.decode([index, index])[len(tokenizer.decode([index])) :]
        return text if text and "\ufffd" not in text else None

    return [None if token in reserved else text_of(index) for index, token in enumerate(tokenizer.model.tokens)]


def describe_vocabularies(tokenizers: list[Tokenizer]) -> list[dict[str, Any]]:
    """For each tokenizer: its tokens by script, its longest ones, how many it shares with each, and its options."""
    texts = list(map(token_texts, tokenizers))
    distinct = [set(filter(None, own)) for own in texts]
    return [
        {
            "vocabulary_by_script": dict(Counter(map(_script_of_token, own)).most_common()),
            "longest_tokens": _longest(own_set),
            "shared_tokens": [len(own_set & other) for other in distinct],
            "options": _unusual_options(tokenizer),
        }
        for tokenizer, own, own_set in zip(tokenizers, texts, distinct, strict=True)
    ]


def _longest(texts: set[str]) -> list[str]:
    """Tokens with no letter are left out, or else rows of dashes would fill the list."""
    return sorted((t for t in texts if any(map(str.isalpha, t))), key=lambda text: (-len(text), text))[:_LONGEST_SHOWN]


def _script_of_token(text: str | None) -> str:
    """A token's script is that of its first letter, if it has one."""
    return SCRIPTS[script_of(ord(next(filter(str.isalpha, text), text[-1])))] if text else _NO_SCRIPT


def _unusual_options(tokenizer: Tokenizer) -> dict[str, Any] | None:
    """The training options that differ from the defaults, or None if there is no record of the training."""
    if not tokenizer.training:
        return None
    defaults = TrainOptions().to_json()
    return {name: value for name, value in tokenizer.training["options"].items() if value != defaults.get(name)}
