"""Gives each record its weight. A weight is a factor, or a target share of all the characters, such as "40%"."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from beam_tok import storage
from beam_tok.corpus.batch import Batch
from beam_tok.corpus.columns import converted
from beam_tok.corpus.finding import absolute, find_files
from beam_tok.corpus.shards import Shard
from beam_tok.dataset.counts import counts_named
from beam_tok.errors import BeamTokError
from beam_tok.options import MAX_WEIGHT, WEIGHT_SCALE, CountOptions, target_share
from beam_tok.text.texts import Texts
from beam_tok.text.utf8 import count_chars

# This maps a source, or a value of `weight_field`, to the name that the user gave for its weight, and to the weight.
Weights = dict[str, tuple[str, Any]]
_UNWEIGHTED = "\0unweighted"  # Under this key is the weight for all other text, if that is not 1.
_OTHERS = "all other text"


def weighted_paths(options: CountOptions) -> list[str]:
    """The absolute path that each weight names. The launcher works these out, because a worker has another folder."""
    return [] if options.weight_field else [absolute(name) for name, _ in options.weights]


def find_weights(options: CountOptions, paths: list[str], shards: Iterable[Shard]) -> Weights:
    """If a file matches two weights, the one that matches fewer files applies.

    Each of the `shards` that matches none gets the weight 1, under the name of its input.
    """
    if options.weight_field or not options.weights:
        return {name: (name, weight) for name, weight in options.weights}
    files = (
        {storage.canonical(file.path) for file in find_files(path).files} | set(counts_named(path)) for path in paths
    )
    matches = sorted(zip(files, options.weights, strict=True), key=lambda match: -len(match[0]))
    unweighted = {storage.printable(shard.real_path): (storage.printable(shard.input), 1) for shard in shards}
    return unweighted | {storage.printable(path): weight for paths, weight in matches for path in paths}


def has_targets(options: CountOptions) -> bool:
    return any(target_share(weight) is not None for _, weight in options.weights)


def measure(batch: Batch, options: CountOptions, weights: Weights) -> Counter[str]:
    """The batch's characters, by the name of their weight. Factors are applied, and target shares are not."""
    factors = {key: (name, 1 if isinstance(weight, str) else weight) for key, (name, weight) in weights.items()}
    return weigh_records(batch, options.weight_field, factors)[1] if len(batch) else Counter()


def settle_targets(options: CountOptions, weights: Weights, measured: Iterable[Counter[str]]) -> Weights:
    """Replace each target share with the factor that reaches it. Text that has no target fills the remaining share."""
    sizes = Counter[str]()
    for own in measured:
        sizes.update(own)
    require_used(options, sizes)
    targets = {name: share for name, weight in options.weights if (share := target_share(weight)) is not None}
    others, left = sum(size for name, size in sizes.items() if name not in targets), 1 - sum(targets.values())
    # With no other text, three shares of 33.3% are taken for thirds.
    if not (left > 1e-9 if others else abs(left) < 0.0101):
        rest = "there is other text too" if others else "there is no other text"
        raise BeamTokError(f"the shares in `weights` add up to {100 - 100 * left:.4g}%, and {rest}")
    total = others / left if others else sizes.total()
    factors = {name: share * total / max(sizes[name], 1) for name, share in targets.items()}
    # All the weights are raised until no target shrinks its text, or rare pairs would fall below `min_frequency`.
    least, most = min([1.0] * bool(others) + [own for own in factors.values() if own]), max([1, *factors.values()])
    scale = min(1 / least, MAX_WEIGHT / most)
    if least * scale < 1 / WEIGHT_SCALE:
        raise BeamTokError("the shares in `weights` are out of reach, because the inputs differ too much in size")
    settled = {
        key: (name, scale * (factors[name] if name in factors else float(weight)))
        for key, (name, weight) in weights.items()
    }
    return settled | {_UNWEIGHTED: (_OTHERS, scale)}


def weigh_records(batch: Batch, field: str | None, weights: Weights) -> tuple[np.ndarray | int, Counter[str]]:
    """Return each record's weight times WEIGHT_SCALE, and the characters after weighting, by the weight's name."""
    if not weights:
        return WEIGHT_SCALE, Counter()
    column = converted(batch.records[field or "source"], pa.string()).dictionary_encode(null_encoding="encode")
    values, rows = column.dictionary.to_pylist(), column.indices.to_numpy()
    if not field:  # A weight may name a file by another link than the input did.
        values = [storage.printable(storage.canonical(source)) if source else "" for source in values]
    found = [weights.get(value, weights.get(_UNWEIGHTED, (_OTHERS, 1))) for value in values]
    scaled = np.array([round(factor * WEIGHT_SCALE) for _, factor in found], np.int64)
    if "text" in batch.records.schema.names:
        characters = count_chars(Texts.from_arrow(batch.records["text"]))
    else:
        characters = count_chars(Texts.from_arrow(batch.records["word"])) * batch.records["count"].to_numpy()
    sizes: Counter[Any] = Counter()
    for (name, _), size, factor in zip(found, np.bincount(rows, characters), scaled.tolist(), strict=True):
        sizes[name] += int(size) * factor  # Whole numbers make the sums the same in any order.
    return scaled[rows], sizes


def require_used(options: CountOptions, sizes: Counter[str]) -> None:
    for name, _ in options.weights:
        if name not in sizes:
            what = f"value of {options.weight_field!r}" if options.weight_field else "input"
            raise BeamTokError(f"`weights` names {name!r}, which is no {what} here")


def shares_of(sizes: Counter[str]) -> dict[str, float]:
    return {name: round(size / max(sizes.total(), 1), 6) for name, size in sorted(sizes.items())}
