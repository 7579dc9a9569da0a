"""Where clusters and words end, one character at a time.

A rule maps (state, the next character's properties) to (next state, action). `scanner` tabulates
the rules, so nothing here runs per character.
"""

from functools import cache
from typing import NamedTuple

MAX_CLUSTERS = 256
MAX_DIGITS = 3

END = 63  # This class stands for the end of the text. Every class of characters has a lower number.

# These are the actions. The scanner finds them by comparing sizes, so their order matters.
COUNT = 1  # This character starts a cluster that counts towards MAX_CLUSTERS. It may be added to CUT or BACK.
CUT = 2  # A word, or a unit, starts at this character.
BOTH = 4  # One starts at the character before, and another at this one.
BACK = 6  # One starts at the character before.
UNDECIDED = 8  # The rule cannot tell where the last word ends.

Char = frozenset[str]  # A character is described by the names of its properties.

_HANGUL_JOINS = {
    "hangul_l": {"hangul_l", "hangul_v", "hangul_lv", "hangul_lvt"},
    "hangul_v": {"hangul_v", "hangul_t"},
    "hangul_lv": {"hangul_v", "hangul_t"},
    "hangul_t": {"hangul_t"},
    "hangul_lvt": {"hangul_t"},
}
_MARKS = {"extend", "spacing_mark", "joiner"}


class Cluster(NamedTuple):
    """Which characters may join the cluster that has been read so far."""

    closed: bool = True  # Not even a mark may join.
    prepended: bool = False  # Anything but a control may join.
    in_emoji: bool = False  # A joiner now would let a pictograph follow.
    accepts: frozenset[str] = frozenset()  # A character with any of these properties may join.


class Word(NamedTuple):
    """The word that has been read so far: its kind, how many digits it has, and its last cluster."""

    kind: str = ""
    digits: int = 0
    cluster: Cluster = Cluster()


def char_rule(state: None, _char: Char) -> tuple[None, int]:
    return state, CUT


def grapheme_rule(state: Cluster, char: Char) -> tuple[Cluster, int]:
    """UAX #29's extended grapheme clusters."""
    return cluster_rule(state, char - {"thai_lead", "thai_consonant"})


@cache
def cluster_rule(state: Cluster, char: Char) -> tuple[Cluster, int]:
    """Graphemes, with no break inside a Thai Character Cluster, which is a consonant with its vowels and marks."""
    if "control" in char:
        after = Cluster(accepts=frozenset({"lf"} if "cr" in char else ()))
        return after, 0 if char & state.accepts else CUT
    joins = bool(char & state.accepts or state.prepended or (char & _MARKS and not state.closed))

    accepts = {name for jamo in char for name in _HANGUL_JOINS.get(jamo, ())}
    if "flag_half" in char and "flag_half" not in state.accepts:
        accepts.add("flag_half")
    if "joiner" in char and state.in_emoji:
        accepts.add("pictograph")
    if "linker" in char or ("conjunct_extend" in char and "conjunct_consonant" in state.accepts):
        accepts.add("conjunct_consonant")
    if "thai_lead" in char:
        accepts.add("thai_consonant")
    if "thai_consonant" in char or "thai_follower" in char & state.accepts:
        accepts.add("thai_follower")
    in_emoji = "pictograph" in char or ("extend" in char and state.in_emoji)
    return Cluster(False, "prepend" in char, in_emoji, frozenset(accepts)), 0 if joins else CUT


def word_rule(state: Word, char: Char) -> tuple[Word, int]:
    """An optional space, then one flag, or a run of letters, digits, whitespace or other clusters."""
    kind = next((name for name in ("whitespace", "letter", "digit", "flag_half") if name in char), "other")
    digits = int(kind == "digit")
    if state.kind in ("leading space", "trailing space") and kind != "whitespace":
        cluster, _ = cluster_rule(Cluster(), char)
        return Word(kind, digits, cluster), COUNT if state.kind == "leading space" else BACK + COUNT

    cluster, starts_cluster = cluster_rule(state.cluster, char)
    if not starts_cluster:
        return state._replace(cluster=cluster), 0
    if kind == "whitespace" and state.kind in ("whitespace", "leading space", "trailing space"):
        return Word("trailing space" if "space" in char else kind, 0, cluster), COUNT
    if "space" in char:
        return Word("leading space", 0, cluster), CUT
    if kind == state.kind and kind != "flag_half" and state.digits < MAX_DIGITS:
        return Word(kind, state.digits + digits, cluster), COUNT
    return Word(kind, digits, cluster), CUT + COUNT
