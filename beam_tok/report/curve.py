"""The curve of how many tokens the training corpus takes, as the vocabulary grows merge by merge."""

from typing import Any, NamedTuple

import numpy as np

from beam_tok.tokenizer.model import Model

WIDTH, HEIGHT = 640, 220
_POINTS = 200
_ROUND_SIZES = [125 << doublings for doublings in range(15)]


class Curve(NamedTuple):
    sizes: np.ndarray
    tokens: np.ndarray


def training_curve(model: Model, training: dict[str, Any], joined: list[list[int]]) -> Curve:
    # The saving comes from the replacements made, not from the pair's count: `aaaa` holds `aa` three times, but merging
    # it saves only two tokens.
    saved = np.array(training["merge_replacements"], np.int64) * np.array(
        [len(parts) - 1 for parts in joined], np.int64
    )
    tokens = training["corpus"].get("bytes", training["corpus"]["characters"]) - np.concatenate(([0], np.cumsum(saved)))
    return Curve(model.size - len(joined) + np.arange(len(tokens)), tokens)


def round_ticks(most: int) -> list[int]:
    """Ticks from 0 to at least `most`, in at most five steps of 1, 2 or 5 times a power of ten.

    >>> round_ticks(730)
    [0, 200, 400, 600, 800]
    """
    step = next(step for power in range(20) for digit in (1, 2, 5) if 5 * (step := digit * 10**power) >= most)
    return list(range(0, most + step, step))


def plot(curves: dict[int, Curve]) -> dict[str, Any]:
    """Return the SVG points of each tokenizer's curve, and the ticks of the axes.

    Vocabulary size is on a log scale, because each doubling saves about as much as the one before.
    """
    least, most = min(c.sizes[0] for c in curves.values()), max(c.sizes[-1] for c in curves.values())
    ticks = round_ticks(max(int(curve.tokens[0]) for curve in curves.values()))
    top = ticks[-1]

    def across(size: Any) -> Any:
        return np.round(WIDTH * np.log(size / least) / np.log(most / least), 1)

    lines = {}
    for number, (sizes, tokens) in curves.items():
        at = np.unique(np.geomspace(sizes[0], sizes[-1], _POINTS).round().astype(int)) - sizes[0]
        points = zip(across(sizes[at]), np.round(HEIGHT * (1 - tokens[at] / top), 1), strict=True)
        lines[number] = " ".join(f"{x},{y}" for x, y in points)
    marks = [size for size in _ROUND_SIZES if least <= size < most * 0.8] + [int(most)]
    return {
        "width": WIDTH,
        "height": HEIGHT,
        "lines": lines,
        "across": [(across(size), size) for size in _ROUND_SIZES if least <= size <= most],
        "up": [(round(HEIGHT * (1 - tick / top), 1), tick) for tick in ticks],
        "marks": marks,
        "table": {
            number: [int(tokens[size - sizes[0]]) if sizes[0] <= size <= sizes[-1] else None for size in marks]
            for number, (sizes, tokens) in curves.items()
        },
    }
