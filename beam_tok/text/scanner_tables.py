"""Builds a scanner's tables from a rule: our own word split, a unit, or any tokenizer's regular expression."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from beam_tok.jit.lanes import TABLE_SIZE
from beam_tok.text import rules
from beam_tok.text.automaton import Matcher, SplitRule, compile_matcher
from beam_tok.text.pattern import current_pattern, is_our_pattern, read_pattern
from beam_tok.text.properties import classify, for_graphemes
from beam_tok.text.rules import CUT, END
from beam_tok.text.scanner import ACTIONS, KINDS, NEXT_STATES, NO_STATE, ROW, Scanner
from beam_tok.text.utf8 import CODE_POINTS

_Rule = Callable[[Any, Any], tuple[Any, int]]
_RULES: dict[str, tuple[_Rule, Any]] = {
    "char": (rules.char_rule, None),
    "grapheme": (rules.grapheme_rule, rules.Cluster()),
    "cluster": (rules.cluster_rule, rules.Cluster()),
    "word": (rules.word_rule, rules.Word()),
}


@cache
def scanner_for(piece: str, pattern: str) -> Scanner:
    """The scanner for "word", or for one of the units, in a tokenizer whose word split is `pattern`.

    Our own pattern also defines the units. Raises `Unsupported` for another pattern that we cannot run.
    """
    if not is_our_pattern(pattern):
        if piece != "word":
            return scanner_for(piece, current_pattern())
        matcher = compile_matcher(pattern)
        columns = [*range(int(matcher.classes.max()) + 1), END]
        return _scanner(matcher.classes, *_tabulate(SplitRule(matcher), SplitRule.start, columns, columns), matcher)
    classes, chars = _classes_in(pattern, piece == "grapheme")
    if len(chars) > END:
        raise ValueError("its character classes are not beam_tok's")
    return _scanner(classes, *_tabulate(*_RULES[piece], chars, range(len(chars))))


def space_scanner(spaces: str, joining: str, continuing: str) -> Scanner:
    """A scanner that starts a word at each of the `spaces`, unless the character before it is one of `joining`.

    It also starts one at every other character that is not one of `continuing`.
    """
    classes = np.full(CODE_POINTS, 4, np.uint8)
    classes[list(map(ord, spaces + continuing))] = 0
    classes[list(map(ord, spaces))] |= 1
    classes[list(map(ord, joining))] |= 2

    def rule(after_joining: bool | None, char: int) -> tuple[bool, int]:
        return bool(char & 2), CUT if after_joining is None or char & 4 or (char & 1 and not after_joining) else 0

    return _scanner(classes, *_tabulate(rule, None, range(8), range(8)))


@cache
def _classes_in(pattern: str, is_for_graphemes: bool) -> tuple[np.ndarray, list[rules.Char]]:
    return classify(for_graphemes(read_pattern(pattern)) if is_for_graphemes else read_pattern(pattern))


def _tabulate(rule: _Rule, start: Any, chars: Sequence[Any], columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The next state's number and the action, by state and class. States that behave alike become one."""
    states, numbers, steps = [start], {start: 0}, []
    for state in states:  # The list grows as new states are reached.
        for char in chars:
            after, action = rule(state, char)
            if after not in numbers:
                numbers[after] = len(states)
                states.append(after)
            steps.append((numbers[after], action))
    table = np.zeros((len(states), ROW, 2), np.int64)
    table[:, list(columns)] = np.reshape(steps, (len(states), len(chars), 2))
    next_states, actions = table[:, :, 0], table[:, :, 1]

    firsts, groups = _distinct_rows(actions)
    while len((refined := _distinct_rows(np.hstack((actions, groups[next_states]))))[0]) > len(firsts):
        firsts, groups = refined
    return groups[next_states[firsts]], actions[firsts]


def _scanner(
    classes: np.ndarray, next_states: np.ndarray, actions: np.ndarray, matcher: Matcher | None = None
) -> Scanner:
    # Two steps through ASCII are composed into one, and then two of those. Each row here is one kind of step.
    present, kind_of_byte = np.unique(classes[:0x80], return_inverse=True)
    pair_next, pair_actions, kind_of_pair = _compose(next_states.T[present], actions.T[present], bits=8)
    wide_next, wide_actions, kind_of_four = _compose(pair_next, pair_actions, bits=16)
    ascii_pairs = np.zeros((0x80, 0x100), np.uint16)  # The machine is little-endian, so a row is the second byte.
    ascii_pairs[:, :0x80] = kind_of_pair[kind_of_byte[None, :], kind_of_byte[:, None]]
    always_same = (wide_next == wide_next[:, :1]).all(1)
    return Scanner(
        classes=classes,
        next_states=(next_states * ROW).astype(np.uint32).reshape(-1),
        actions=actions.astype(np.uint8).reshape(-1),
        ascii_pairs=ascii_pairs.reshape(-1),
        wide_steps=(kind_of_four * len(actions)).astype(np.uint32),
        sure_states=(wide_next[:, 0] * always_same).astype(np.uint16)[kind_of_four],
        wide_next_states=wide_next.astype(np.uint16).reshape(-1),
        wide_actions=wide_actions.astype(np.uint32).reshape(-1),
        **_for_lanes(next_states[:, classes[:0x80]], actions[:, classes[:0x80]]),
        match_next_states=matcher.next_states if matcher else np.zeros((0, ROW), np.uint32),
        match_ends=matcher.matched if matcher else np.zeros((0, ROW), np.bool_),
    )


def _for_lanes(next_states: np.ndarray, actions: np.ndarray) -> dict[str, np.ndarray]:
    """The tables for the lanes, from tables that are indexed by state and ASCII byte."""
    reached = np.zeros(1, np.int64)
    while len(more := np.flatnonzero(np.bincount(np.append(next_states[reached], reached)))) > len(reached):
        reached = more
    firsts, kinds = _distinct_rows(np.vstack((next_states[reached], actions[reached])).T)
    tables, states = np.zeros((3, TABLE_SIZE), np.uint8), np.zeros(TABLE_SIZE, np.uint32)
    numbers = np.full(len(actions), NO_STATE, np.int16)
    if (size := len(reached) * len(firsts)) <= TABLE_SIZE:
        numbers[reached] = np.arange(0, size, len(firsts))
        states[numbers[reached]] = reached * ROW
        tables[KINDS, : len(kinds)] = kinds
        tables[NEXT_STATES, :size] = numbers[next_states[reached][:, firsts]].reshape(-1)
        tables[ACTIONS, :size] = actions[reached][:, firsts].reshape(-1)
    return {"lane_tables": tables, "lane_states": numbers, "states_of_lanes": states}


def _compose(next_states: np.ndarray, actions: np.ndarray, *, bits: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct results of any two steps in turn, and which of them each first and second step gives."""
    kinds, states = next_states.shape
    both_next = next_states[:, next_states].swapaxes(0, 1).reshape(-1, states)
    both_actions = (actions[:, None, :] | actions[:, next_states].swapaxes(0, 1) << bits).reshape(-1, states)
    firsts, groups = _distinct_rows(both_next << 32 | both_actions)
    return both_next[firsts], both_actions[firsts], groups.reshape(kinds, kinds)


def _distinct_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each group of equal rows, and each row's group. Groups are numbered as they are first met."""
    groups: dict[bytes, int] = {}
    numbers = np.array([groups.setdefault(row.tobytes(), len(groups)) for row in np.ascontiguousarray(table)])
    return np.unique(numbers, return_index=True)[1], numbers
