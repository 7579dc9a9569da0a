"""Splits texts into words, clusters or characters, by running a tabulated rule over them."""

from typing import NamedTuple

import numpy as np

from beam_tok.jit.intrinsics import (
    bytes_at_least,
    copy_bytes,
    count_bits,
    highest_bit,
    i64,
    ix,
    load_eight,
    lowest_bit,
)
from beam_tok.jit.kernels import inlined, kernel
from beam_tok.jit.lanes import (
    MOST_POSITIONS,
    add_lanes,
    differing_lanes,
    has_lanes,
    lane_at,
    load_lanes,
    look_up,
    push_front,
    store_bit_positions,
    store_lanes,
)
from beam_tok.text.rules import BACK, BOTH, COUNT, CUT, END, MAX_CLUSTERS, UNDECIDED
from beam_tok.text.texts import Texts
from beam_tok.text.utf8 import BLOCK, char_length, char_starts, code_point, is_ascii

ROW = END + 1  # Each state's row in a table has this many columns.
KINDS, NEXT_STATES, ACTIONS = range(3)  # These are the rows of `Scanner.lane_tables`.
NO_STATE = -1
_STRIDE = 4  # A wide step reads this many bytes.
_BURST = 8  # This many cuts are written at a time, needed or not, to spare a branch for each.
_CONTEXT = 3  # A byte's state is first guessed from this many bytes before it.
_MOST_CORRECTIONS = 8
_BELOW_SIGN = (1 << 63) - 1


class Scanner(NamedTuple):
    """A finite automaton that splits text. A state is stored as the offset of its row in the tables, and starts at 0.

    The CPU cannot start a look-up until the one before has given the state. So a *wide* step reads four ASCII
    characters at once. Most wide steps end in the same state wherever they began, so the next can start early. A CPU
    that has lanes does better still, and finds the states of a whole block of ASCII at once.
    """

    classes: np.ndarray  # Each code point's class.
    next_states: np.ndarray  # These two are indexed by state + class.
    actions: np.ndarray
    ascii_pairs: np.ndarray  # For two ASCII bytes, the kind of pair that they are.
    wide_steps: np.ndarray  # For two kinds of pair, where their wide step starts in the last two wide tables.
    sure_states: np.ndarray  # For two kinds of pair, the number of the state that always follows, or else 0.
    wide_next_states: np.ndarray  # These two are indexed by wide step + the state's number.
    wide_actions: np.ndarray  # Each entry is four actions of a byte each.
    # The lanes number the states that ASCII reaches anew, so that a state plus a byte's kind fits in one byte.
    lane_tables: np.ndarray
    lane_states: np.ndarray  # For each state's number, the lanes' number for that state, or NO_STATE.
    states_of_lanes: np.ndarray  # For each of the lanes' numbers, the state.
    # These are the tables of an `automaton.Matcher`, for the places where the rule's action is UNDECIDED.
    match_next_states: np.ndarray
    match_ends: np.ndarray

    def split(self, texts: Texts) -> tuple[Texts, np.ndarray]:
        """The pieces of all the texts, and `firsts`. Text `i` has the pieces `firsts[i]:firsts[i + 1]`."""
        starts = np.empty(texts.size + 1 + MOST_POSITIONS, np.uint32)
        firsts = np.empty(len(texts.offsets), np.uint32)
        pieces = scan(self, texts, starts, firsts, np.empty(BLOCK, np.uint8))
        return Texts(texts.data, starts[: pieces + 1]), firsts


@kernel
def scan(scanner: Scanner, texts: Texts, starts: np.ndarray, firsts: np.ndarray, taken: np.ndarray) -> int:
    """Write where each piece starts, and return how many pieces there are.

    For each block of bytes, a walk first notes every character's action in `taken`. The cuts are then read off as bits.
    The CPU cannot predict where words end, so no branch or address in the walk depends on that.
    """
    data, offsets = texts
    pieces = 0
    for text in range(len(offsets) - 1):
        firsts[text] = pieces
        block, end = i64(offsets[text]), i64(offsets[text + 1])
        state = clusters = 0
        while block < end:
            chars = char_starts(data, block, end)
            all_ascii = is_ascii(data, block, end)
            if clusters + BLOCK > MAX_CLUSTERS:
                state = _walk_chars(scanner, data, block, chars, state, taken, MAX_CLUSTERS - clusters)
            elif not all_ascii:
                state = _walk_chars(scanner, data, block, chars, state, taken, None)
            else:
                state = _walk_ascii(scanner, data, block, chars, state, taken)

            undecided = bytes_at_least(taken, 0, UNDECIDED) & chars
            decided = chars & (undecided - 1) & ~undecided
            counted, marked = bytes_at_least(taken, 0, COUNT) & decided, bytes_at_least(taken, 0, CUT) & decided
            if marked:
                last = highest_bit(marked)
                clusters, counted = taken[ix(last)] & COUNT, counted & -2 << last
                cuts, backs = marked & ~bytes_at_least(taken, 0, BACK), marked & bytes_at_least(taken, 0, BOTH)
                pieces = _write_cuts(starts, pieces, data, block, chars, cuts, backs)
            clusters += count_bits(counted)
            if undecided:
                block, pieces = _match_words(scanner, data, block + lowest_bit(undecided), end, starts, pieces)
                state = 0
            else:
                block += BLOCK
        if scanner.actions[ix(state + END)] == UNDECIDED:
            pieces = _match_words(scanner, data, end - 1, end, starts, pieces)[1]
    firsts[-1] = pieces
    starts[pieces] = offsets[-1]
    return pieces


@inlined
def _write_cuts(
    starts: np.ndarray, pieces: int, data: np.ndarray, block: int, chars: int, cuts: int, backs: int
) -> int:
    """Each bit of `backs` asks for a cut at the character before its own, which may lie in the block before."""
    if backs & chars & -chars:
        at = block + lowest_bit(chars) - 1
        while data[ix(at)] & 0xC0 == 0x80:
            at -= 1
        starts[ix(pieces)] = at
        pieces += 1
        backs &= backs - 1
    while True:  # Each bit moves down until it reaches the first byte of a character, which in ASCII takes one step.
        backs = backs >> 1 & _BELOW_SIGN
        cuts, backs = cuts | backs & chars, backs & ~chars
        if not backs:
            break
    total = pieces + count_bits(cuts)
    if has_lanes() and total - pieces <= MOST_POSITIONS:
        store_bit_positions(starts, pieces, cuts, block)
        return total
    while pieces < total:
        for member in range(_BURST):
            starts[ix(pieces + member)] = block + lowest_bit(cuts)
            cuts &= cuts - 1
        pieces += _BURST
    return total


@inlined
def _walk_chars(
    scanner: Scanner,
    data: np.ndarray,
    block: int,
    chars: int,
    state: int,
    taken: np.ndarray,
    room: int | None,
) -> int:
    """`room` is how many more clusters the word may take. It is None if the word cannot fill up within this block."""
    counted = 0
    while chars:
        at = lowest_bit(chars)
        chars &= chars - 1
        char_class = i64(scanner.classes[ix(code_point(data, block + at))])
        if room is not None:
            action = scanner.actions[state + char_class]
            state = 0 if action == COUNT and counted == room else state
            # After a cut, the next word cannot fill up within this block, so the count must never reach `room`.
            counted = -MAX_CLUSTERS if action >= CUT else counted + action
        taken[ix(at)] = scanner.actions[ix(state + char_class)]
        state = i64(scanner.next_states[ix(state + char_class)])
    return state


@inlined
def _walk_ascii(scanner: Scanner, data: np.ndarray, block: int, chars: int, state: int, taken: np.ndarray) -> int:
    if has_lanes():
        after = _walk_in_lanes(scanner, data, block, chars, state, taken)
        if after != NO_STATE:
            return after
    if chars == -1:
        return _walk_in_strides(scanner, data, block, BLOCK, state, taken)
    size = count_bits(chars) & -_STRIDE
    state = _walk_in_strides(scanner, data, block, size, state, taken)
    return _walk_chars(scanner, data, block, chars & -1 << size, state, taken, None)


@inlined
def _walk_in_lanes(scanner: Scanner, data: np.ndarray, block: int, chars: int, state: int, taken: np.ndarray) -> int:
    """Guess the state after every byte at once, and correct the guesses until each follows from the one before.

    Return NO_STATE if that would take long, as it does in a long run of digits.
    """
    kinds_of, next_states = scanner.lane_tables[KINDS], scanner.lane_tables[NEXT_STATES]
    first = i64(scanner.lane_states[ix(state) // ix(ROW)])
    if first == NO_STATE:
        return NO_STATE
    # The guess does not use `first`, so that the CPU can start on this block before it has finished the last.
    earliest = max(block - _CONTEXT, 0)
    steps = look_up(kinds_of, load_lanes(data, earliest))
    for at in range(1, _CONTEXT + 1):
        steps = add_lanes(look_up(next_states, steps), look_up(kinds_of, load_lanes(data, earliest + at)))
    kinds = look_up(kinds_of, load_lanes(data, block))
    for _ in range(_MOST_CORRECTIONS):
        states = look_up(next_states, steps)
        corrected = add_lanes(push_front(first, states), kinds)
        if not differing_lanes(corrected, steps) & chars:
            store_lanes(taken, look_up(scanner.lane_tables[ACTIONS], steps))
            return i64(scanner.states_of_lanes[ix(lane_at(states, highest_bit(chars)))])
        steps = corrected
    return NO_STATE


@inlined
def _walk_in_strides(scanner: Scanner, data: np.ndarray, block: int, size: int, state: int, taken: np.ndarray) -> int:
    number = i64(ix(state) // ix(ROW))
    for at in range(0, size, _STRIDE):
        four = load_eight(data, block + at)
        first, second = scanner.ascii_pairs[four & 0x7F7F], scanner.ascii_pairs[four >> 16 & 0x7F7F]
        step = ix(scanner.wide_steps[first, second] + number)
        copy_bytes(taken, at, scanner.wide_actions, step, _STRIDE)
        number = i64(scanner.sure_states[first, second]) or i64(scanner.wide_next_states[step])
    return number * ROW


@kernel
def _match_words(
    scanner: Scanner, data: np.ndarray, past: int, end: int, starts: np.ndarray, pieces: int
) -> tuple[int, int]:
    """Find the words again from the start of the last one, until a match ends beyond the byte `past`.

    Return where that match ends, and the number of pieces.
    """
    pieces -= 1
    start, is_between_matches = i64(starts[pieces]), False
    while start < end and (start <= past or is_between_matches):
        state, at, stop = 1, start, start
        while state:
            char_class = i64(scanner.classes[ix(code_point(data, at))]) if at < end else END
            stop = at if scanner.match_ends[state, char_class] else stop
            state = i64(scanner.match_next_states[state, char_class])
            at += char_length(data, at)
        if stop > start or not is_between_matches:
            starts[pieces] = start
            pieces += 1
        is_between_matches = stop == start
        start = start + char_length(data, start) if is_between_matches else stop
    return start, pieces
