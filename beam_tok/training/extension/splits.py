"""Changes the regular expressions of the word split in a tokenizer.json."""

from collections.abc import Callable
from typing import Any

from beam_tok.errors import BeamTokError
from beam_tok.tokenizer.pretrained.steps import GPT2_PATTERN, flattened


def with_patterns(content: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """A copy in which each expression has passed through `change`. It is `content` itself if none has changed."""
    old = flattened(content.get("pre_tokenizer"), "pretokenizers")
    new = [changed for step in old for changed in _changed_step(step, change)]
    return content if new == old else content | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": new}}


def _changed_step(step: dict[str, Any], change: Callable[[str], str]) -> list[dict[str, Any]]:
    if step["type"] == "Split" and "Regex" in step["pattern"]:
        return [step | {"pattern": {"Regex": change(step["pattern"]["Regex"])}}]
    if step["type"] != "ByteLevel" or not step.get("use_regex", True):
        return [step]
    if step["add_prefix_space"]:  # After a separate Split step, this would put a space before every word.
        raise BeamTokError("this `base` has add_prefix_space, so its split cannot be changed: pass `keep_split`")
    split = {"type": "Split", "pattern": {"Regex": GPT2_PATTERN}, "behavior": "Isolated", "invert": False}
    return [*_changed_step(split, change), step | {"use_regex": False}]
