"""A double-array trie over the vocabulary, for finding the longest token that starts a run of characters.

A node is a row of (parent row, base, token); its child by symbol `s` is row `base + s`, if that row
names it as parent. The root is row 0 with base 0, so a character's node is the row of its own id.
"""

import numpy as np

from beam_tok.jit.intrinsics import i64, ix
from beam_tok.jit.kernels import inlined, kernel
from beam_tok.tables.pair_map import MISSING, PairMap, get, pair_key, pair_map, put

_PARENT, _BASE, _TOKEN = range(3)
_WIDTH = 3
_PATIENCE = 64  # If a node needs more tries than this to find a base, later searches start further on.


def build_trie(symbols: np.ndarray, lengths: np.ndarray, alphabet_end: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the trie as a flat array, and each token's longest proper prefix. `symbols` spells the tokens in turn."""
    most = alphabet_end + len(symbols)
    parents, labels, tokens = np.zeros((3, most), np.int32)
    labels[:alphabet_end] = tokens[:alphabet_end] = np.arange(alphabet_end)
    shorter = np.zeros(len(lengths), np.int32)
    edges = pair_map(np.empty(0, np.int64), room=most)
    nodes = _link(symbols, lengths, alphabet_end, edges, parents, labels, tokens, shorter)

    children = alphabet_end + np.argsort(parents[alphabet_end:nodes], kind="stable")
    families = np.flatnonzero(np.diff(parents[children], prepend=-1, append=-1))
    bases = np.zeros(nodes, np.int32)
    taken = np.zeros(0, np.bool_)
    while not _place(children, families, parents, labels, bases, taken, alphabet_end):
        taken = np.zeros(2 * len(taken) + 2 * nodes + 2 * alphabet_end, np.bool_)

    rows = bases[parents[:nodes]] + labels[:nodes]
    trie = np.full((int(bases.max()) + alphabet_end, _WIDTH), -1, np.int32)
    trie[rows] = np.column_stack((rows[parents[:nodes]], bases, tokens[:nodes]))
    trie[:alphabet_end, _PARENT] = -1  # A single symbol's node is looked up directly, so no step may lead to it.
    return trie.reshape(-1), shorter


@inlined
def longest_token(trie: np.ndarray, symbols: np.ndarray, at: int) -> int:
    """The longest token at `symbols[at]`. `symbols` must end in a 0, which no token holds, to stop the search."""
    node = token = i64(symbols[ix(at)])
    while True:
        at += 1
        child = i64(trie[ix(_WIDTH * node + _BASE)]) + symbols[ix(at)]
        if trie[ix(_WIDTH * child + _PARENT)] != node:
            return token
        node = child
        # A token can have a lower number than its own prefix, so the last one found is kept, and not the highest.
        here = i64(trie[ix(_WIDTH * node + _TOKEN)])
        token = here if here else token


@kernel
def _link(
    symbols: np.ndarray,
    lengths: np.ndarray,
    alphabet_end: int,
    edges: PairMap,
    parents: np.ndarray,
    labels: np.ndarray,
    tokens: np.ndarray,
    shorter: np.ndarray,
) -> int:
    """Build the trie as plain nodes with parent links, and return their number."""
    nodes, at = alphabet_end, 0
    for token in range(alphabet_end, len(lengths)):
        node = i64(symbols[at])
        for step in range(at + 1, at + lengths[token]):
            child = get(edges, pair_key(node, symbols[step]))
            if child == MISSING:
                child, nodes = nodes, nodes + 1
                parents[child], labels[child] = node, symbols[step]
                put(edges, pair_key(node, symbols[step]), child)
            node = child
        tokens[node] = token
        at += lengths[token]

    for node in range(alphabet_end, nodes):
        if tokens[node]:
            ancestor = parents[node]
            while not tokens[ancestor]:
                ancestor = parents[ancestor]
            shorter[tokens[node]] = tokens[ancestor]
    return nodes


@kernel
def _place(
    children: np.ndarray,
    families: np.ndarray,
    parents: np.ndarray,
    labels: np.ndarray,
    bases: np.ndarray,
    taken: np.ndarray,
    alphabet_end: int,
) -> bool:
    """Give each parent the first base at which its children's rows are free. Return False if the rows run out."""
    search_from = alphabet_end
    for family in range(len(families) - 1):
        first, last = families[family], families[family + 1]
        base, member = search_from, first
        while base + alphabet_end < len(taken) and member < last:
            clash = taken[base + labels[children[member]]]
            base, member = (base + 1, first) if clash else (base, member + 1)
        if member < last:
            return False
        for member in range(first, last):
            taken[base + labels[children[member]]] = True
        bases[parents[children[first]]] = base
        if base - search_from > _PATIENCE:
            search_from += 1 + (base - search_from) // _PATIENCE
    return True
