"""Reads the files of a job, slice by slice."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from beam_tok.corpus.batch import Batch
from beam_tok.corpus.columns import Survey, Types, common_types, merge_surveys, storable
from beam_tok.corpus.reading import read_slice, survey_slice
from beam_tok.corpus.shards import Shard, Slice, slices_of
from beam_tok.dataset.settings import read_settings
from beam_tok.errors import BeamTokError
from beam_tok.jit.threads import in_threads, one_ahead
from beam_tok.options import ReadOptions

_LARGE_ARCHIVE = 2 << 20
_MOST_GROUPED, _TINY_BATCH = 50, 1 << 18


def slices_by_size(shards: list[Shard], options: ReadOptions) -> list[Slice]:
    """The slices of the largest files come first, so that the workers end at about the same time."""
    return [piece for shard in sorted(shards, key=lambda shard: -shard.size) for piece in slices_of(shard, options)]


def survey_in_threads(slices: list[Slice], options: ReadOptions, dataset: str | None = None) -> Types:
    """The types of the kept columns."""
    if not options.keep_columns:
        return {}
    return settle_types(merge_surveys(in_threads(lambda piece: survey_slice(piece, options), slices)), options, dataset)


def settle_types(found: Survey, options: ReadOptions, dataset: str | None) -> Types:
    if dataset and (settings := read_settings(dataset)):
        stored = {field.name: field.type for field in settings.kept}
        for name, kind in merge_surveys([found, Survey({n: stored[n] for n in found.types})]).types.items():
            if stored[name] != pa.string() and kind != common_types([stored])[name]:
                raise BeamTokError(
                    f"column {name!r} is {stored[name]} in {dataset}, which cannot hold the new input's values: "
                    "pass `overwrite` to encode everything with a type that holds both"
                )
        return stored
    for name in options.keep_columns:
        if name not in found.types:
            raise BeamTokError(f"no readable record has the column {name!r} that `keep_columns` names")
    return {name: storable(found.types[name]) for name in options.keep_columns}


def batches_of(
    piece: Slice, options: ReadOptions, kept: Types, *, digest: bool, give_up_early: bool = True
) -> Iterator[Batch]:
    batches = read_slice(piece, options, kept, digest=digest, give_up_early=give_up_early)
    # A compressed file cannot be split among workers, but one core can unpack it while another uses the batches.
    return one_ahead(batches) if piece.shard.compression and piece.shard.size > _LARGE_ARCHIVE else batches


def in_small_groups(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    """Group the batches of tiny files. Any other batch ends its group.

    Doing one step for many files before the next step is much faster, because the step's code stays in the CPU's cache.
    """
    group: list[Batch] = []
    for batch in batches:
        group.append(batch)
        if len(group) == _MOST_GROUPED or batch.rejects or batch.records.get_total_buffer_size() > _TINY_BATCH:
            yield group
            group = []
    yield group
