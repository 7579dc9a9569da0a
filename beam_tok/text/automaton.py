"""Turns a split's regular expression into a rule that decides its cuts one character at a time.

The expression first becomes a `Matcher`, a deterministic automaton that finds the end of one match. Splitting with
it would mean reading on past each match and then stepping back. `SplitRule` never steps back more than one character,
which is nearly always enough. Where it is not, the rule says so, and the scanner uses the matcher for a word or two.
"""

from typing import NamedTuple

import numpy as np

from beam_tok.text.expression import Ahead, Choice, Node, OneOf, Repeat, Unsupported, parse_expression
from beam_tok.text.rules import BACK, BOTH, CUT, END, UNDECIDED

DEAD, FIRST = 0, 1  # These are the matcher's states in which no match can go on, and in which one begins.
_MOST_STATES = 500


class Matcher(NamedTuple):
    """The tables have a row for each state, and a column for each class of characters. Column END is the text's end."""

    classes: np.ndarray  # Each code point's class.
    next_states: np.ndarray
    matched: np.ndarray  # Whether a match ends just before this character. A later match takes its place.


def compile_matcher(pattern: str) -> Matcher:
    root, sets = parse_expression(pattern)
    if len(sets) > 62:
        raise Unsupported("its split has too many sets of characters")
    masks = sum(members.astype(np.int64) << bit for bit, members in enumerate(sets)) + np.zeros(0x110000, np.int64)
    edges = np.flatnonzero(np.diff(masks, prepend=-1))
    class_masks, run_classes = np.unique(masks[edges], return_inverse=True)
    if len(class_masks) > END:
        raise Unsupported("its split has too many classes of characters")
    program = _Program(root)
    states, numbers, steps = [(), (program.start,)], {(): DEAD, (program.start,): FIRST}, []
    for threads in states:  # The list grows as new states are reached.
        for column in range(END + 1):
            is_class = column < len(class_masks)
            after, matched = program.step(threads, int(class_masks[column]) if is_class else None)
            if after not in numbers:
                numbers[after] = len(states)
                states.append(after)
            steps.append((numbers[after], matched))
        if len(states) > _MOST_STATES:
            raise Unsupported("its split needs too many states")
    table = np.array(steps, np.uint32).reshape(len(states), END + 1, 2)
    if table[FIRST, :, 1].any():
        raise Unsupported("its split can match the empty text")
    classes = np.repeat(run_classes.astype(np.uint8), np.diff(edges, append=len(masks)))
    return Matcher(classes, table[:, :, 0].copy(), table[:, :, 1].astype(np.bool_))


class _Program:
    """The expression as a graph of instructions. A thread is the number of the instruction that it has reached.

    An instruction is (test, successors). With no test, the thread goes on to each successor, the preferred one first.
    Instruction 0 is the end of a match.
    """

    def __init__(self, root: Node) -> None:
        self._instructions: list[tuple[OneOf | Ahead | None, list[int]]] = [(None, [])]
        self.start = self._add(None, [self._compile(root, 0)])

    def step(self, threads: tuple[int, ...], sets: int | None) -> tuple[tuple[int, ...], bool]:
        """The threads after one character, and whether a match ends before it.

        `sets` has a bit for each set that the character is in, and is None at the end of the text.
        """
        after: dict[int, None] = {}
        waiting, seen = list(reversed(threads)), set()
        while waiting:
            if (thread := waiting.pop()) == 0:
                return tuple(after), True  # The threads that still wait are less preferred than this match.
            test, successors = self._instructions[thread]
            is_member = test is not None and sets is not None and sets >> test.members & 1
            if isinstance(test, OneOf):
                after |= dict.fromkeys(successors if is_member else ())
            elif thread not in seen and (test is None or is_member or (sets is None and test.at_end)):
                waiting += reversed(successors)
            seen.add(thread)
        return tuple(after), False

    def _compile(self, node: Node, then: int) -> int:
        """The first instruction for `node`, which goes on to `then`."""
        if isinstance(node, Choice):
            firsts = []
            for option in node.options:
                first = then
                for member in reversed(option):
                    first = self._compile(member, first)
                firsts.append(first)
            return self._add(None, firsts)
        if not isinstance(node, Repeat):
            return self._add(node, [then])
        first = then
        if node.most is None:
            if not isinstance(node.body, OneOf) and _may_be_empty(node.body):
                raise Unsupported("its split repeats something that can be empty")
            first = self._add(None, [])
            self._instructions[first][1].extend((self._compile(node.body, first), then))
        for _ in range((node.most or 0) - node.least):
            first = self._add(None, [self._compile(node.body, first), then])
        for _ in range(node.least):
            first = self._compile(node.body, first)
        return first

    def _add(self, test: OneOf | Ahead | None, successors: list[int]) -> int:
        self._instructions.append((test, successors))
        if len(self._instructions) > 20 * _MOST_STATES:
            raise Unsupported("its split is too large")
        return len(self._instructions) - 1


def _may_be_empty(node: Node) -> bool:
    if isinstance(node, Choice):
        return any(all(map(_may_be_empty, option)) for option in node.options)
    return node.least == 0 or _may_be_empty(node.body) if isinstance(node, Repeat) else isinstance(node, Ahead)


class Scanning(NamedTuple):
    """A state of `SplitRule`."""

    state: int  # The matcher's state. It is DEAD in text between matches, which forms a word of its own.
    since_match: int | None = None  # If a match ended exactly one character ago, this is that character's class.


class SplitRule:
    """A rule, as in `rules`, whose characters are the matcher's classes."""

    start = Scanning(FIRST)

    def __init__(self, matcher: Matcher) -> None:
        self._next, self._matched = matcher.next_states.tolist(), matcher.matched.tolist()

    def __call__(self, scanning: Scanning, char: int) -> tuple[Scanning, int]:
        state, since_match = scanning
        new_word = Scanning(self._next[FIRST][char])
        if state == FIRST:
            return new_word, 0 if char == END else CUT
        if state == DEAD:  # Whether a word starts here depends on whether a match does.
            return new_word, 0 if new_word.state == DEAD else CUT if self._is_sure(new_word.state) else UNDECIDED
        after, matched = self._next[state][char], self._matched[state][char]
        if after != DEAD:
            return Scanning(after, char if matched and not self._is_sure(after) else None), 0
        if matched:
            return new_word, 0 if char == END else CUT
        if since_match is None or char == END:
            return new_word, UNDECIDED
        # The word ended one character ago, so the next word has already begun.
        scanning, action = self(Scanning(self._next[FIRST][since_match]), char)
        return scanning, {0: BACK, CUT: BOTH}.get(action, UNDECIDED)

    def _is_sure(self, state: int) -> bool:
        """Whether a match ends here, whatever comes next."""
        return all(self._matched[state])
