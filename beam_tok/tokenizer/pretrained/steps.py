"""Reads the steps of a tokenizer.json that come before and after its model.

Each step must be one that our engine reproduces exactly. Any other raises `Unsupported`.
"""

from dataclasses import dataclass, field
from typing import Any

from beam_tok.text.expression import Unsupported
from beam_tok.text.pattern import is_our_pattern
from beam_tok.tokenizer.bpe.engine import Prefix

SPACE_MARK = "▁"  # SentencePiece writes a space as this character.
GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_MARK_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": SPACE_MARK}
_UNMARK_SPACES = {"type": "Replace", "pattern": {"String": SPACE_MARK}, "content": " "}
_STRIP_SPACE = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
_BYTE_FALLBACK, _FUSE = {"type": "ByteFallback"}, {"type": "Fuse"}


@dataclass
class Steps:
    normalize: str = "none"
    patterns: list[str] = field(default_factory=list)  # The splits, in order.
    prefix: Prefix = field(default_factory=Prefix)
    is_byte_level: bool = False
    marks_spaces: bool = False  # A space becomes SPACE_MARK.
    splits_at_marks: bool = False  # Each SPACE_MARK starts a word.
    normaliser_changes_spaces: bool = False
    # The rest say how ids are decoded.
    decodes_byte_tokens: bool = False
    decodes_marks: bool = False
    strips_first_space: bool = False


def read_steps(content: dict[str, Any]) -> Steps:
    steps = Steps()
    _read_normalisers(steps, flattened(content.get("normalizer"), "normalizers"))
    for step in flattened(content.get("pre_tokenizer"), "pretokenizers"):
        _read_pre_tokenizer(steps, step)
    # The library normalises by older tables than ours. NFC has hardly changed since those, but NFKC has. So NFKC is
    # left to the library, unless the tokenizer is one of ours.
    if steps.normalize == "nfkc" and not any(map(is_our_pattern, steps.patterns)):
        raise Unsupported("it has the normaliser NFKC")
    _read_decoders(steps, flattened(content.get("decoder"), "decoders"))
    return steps


def flattened(step: dict[str, Any] | None, members: str) -> list[dict[str, Any]]:
    if step and step["type"] == "Sequence":
        return [inner for member in step[members] for inner in flattened(member, members)]
    return [step] if step else []


def _take(found: list[dict[str, Any]], wanted: dict[str, Any]) -> bool:
    """Remove the first step if it is the wanted one."""
    return found[:1] == [wanted] and bool(found.pop(0))


def _read_normalisers(steps: Steps, found: list[dict[str, Any]]) -> None:
    steps.normalize = next((form.lower() for form in ("NFC", "NFKC") if _take(found, {"type": form})), "none")
    if _take(found, {"type": "Prepend", "prepend": SPACE_MARK}):
        steps.prefix = Prefix("always")
    steps.marks_spaces = steps.normaliser_changes_spaces = _take(found, _MARK_SPACES)
    if found or (steps.prefix.when != "never" and not steps.marks_spaces):
        raise Unsupported(f"it has the normaliser {found[0]['type'] if found else 'Prepend'}")


def _read_pre_tokenizer(steps: Steps, step: dict[str, Any]) -> None:
    kind, is_first = step["type"], not steps.patterns and not steps.marks_spaces
    settings = step.keys() - {"type"}
    if kind == "Split" and step["pattern"] == {"String": " "} and steps.marks_spaces and not step["invert"]:
        return  # No space is left to split at.
    if steps.is_byte_level or steps.marks_spaces:
        raise Unsupported(f"it has the pre-tokenizer {kind} after a step that rewrites the text")
    if kind == "Split" and "Regex" in step["pattern"] and step["behavior"] == "Isolated":
        steps.patterns.append(step["pattern"]["Regex"])  # Matches and the text between them are all kept, as words.
    elif kind == "Digits" and settings == {"individual_digits"}:
        steps.patterns.append(r"\p{N}" if step["individual_digits"] else r"\p{N}+")
    elif kind == "ByteLevel" and settings <= {"add_prefix_space", "trim_offsets", "use_regex"}:
        if step["add_prefix_space"] and not is_first:
            raise Unsupported("it puts a space before each word")
        steps.is_byte_level, steps.prefix = True, Prefix("always", " ") if step["add_prefix_space"] else Prefix()
        steps.patterns += [GPT2_PATTERN] * step.get("use_regex", True)
    elif kind == "Metaspace" and is_first and step["replacement"] == SPACE_MARK and step.get("add_prefix_space", True):
        if step.get("prepend_scheme", "always") not in ("first", "always", "never"):
            raise Unsupported("it has an unknown prepend_scheme")
        steps.marks_spaces, steps.splits_at_marks = True, step.get("split", True)
        steps.prefix = Prefix(step.get("prepend_scheme", "always"), " " + SPACE_MARK)
    else:
        raise Unsupported(f"it has the pre-tokenizer {kind}, with settings that we do not run")


def _read_decoders(steps: Steps, found: list[dict[str, Any]]) -> None:
    if steps.is_byte_level:
        is_known = [step["type"] for step in found] == ["ByteLevel"]
    else:
        steps.decodes_marks, steps.decodes_byte_tokens = _take(found, _UNMARK_SPACES), _take(found, _BYTE_FALLBACK)
        is_fused, steps.strips_first_space = _take(found, _FUSE), _take(found, _STRIP_SPACE)
        is_known = is_fused and not found
    if not is_known:
        raise Unsupported("it has a decoder that we do not run")
