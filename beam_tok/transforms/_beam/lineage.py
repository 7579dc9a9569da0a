"""What our transforms remember about the collections that they return, and how a later transform finds it.

Users see rows, but our transforms work on Arrow batches. A transform that directly follows another takes its batches,
which is only faster. After a step of the user's, it gathers the rows into batches again, and looks upstream for all
that rows cannot carry, such as bad records. So a step that changes nothing changes no result.
"""

from typing import Any, NamedTuple

import apache_beam as beam

from beam_tok.options import CountOptions, ReadOptions

_ATTRIBUTE = "_beam_tok_lineage"
Fields = dict[str, Any]  # Python types, by name.


class Files(NamedTuple):
    """The files that ReadCorpus reads."""

    listing: beam.PCollection  # It holds one Listing.
    reading: ReadOptions
    kept_types: Any  # The kept columns' Arrow types, as a dict or as a side input of one.


class Records(NamedTuple):
    """The lineage of the rows from ReadCorpus or Encode."""

    batches: beam.PCollection
    kept: Fields
    files: Files | None = None  # It is set if each row can still be filed under the file that it came from.
    edited: bool = False  # Whether the rows have passed through a step of the user's.
    accounts: tuple[beam.PCollection, ...] = ()  # The batches from before such steps, for their receipts and rejects.
    guards: tuple[Any, ...] = ()  # The `guard.Guard`s upstream.


class Words(NamedTuple):
    """The lineage of the rows from CountWords or ReadCounts."""

    name: str  # The folder of stored counts, or a description.
    splitting: dict[str, Any]  # How the text became words, as `_counts.json` records it.
    totals: beam.PCollection  # Dicts for `sum_totals`.
    options: CountOptions | None = None  # These two are from CountWords. Each word is in exactly one parcel.
    parcels: beam.PCollection | None = None
    batches: beam.PCollection | None = None  # This is from ReadCounts. They have `word`, `count` and `source`.


class Upstream(NamedTuple):
    found: list[Any]  # The nearest lineage on each path upstream.
    keeps_order: bool  # Whether the steps in between handle one element at a time, with no shuffle and no merging.


def remember(rows: beam.PCollection, lineage: Records | Words) -> beam.PCollection:
    setattr(rows, _ATTRIBUTE, lineage)
    return rows


def lineage_of(rows: Any) -> Any:
    """The lineage of rows that come straight from one of our transforms, or else None."""
    return getattr(rows, _ATTRIBUTE, None)


def look_upstream(rows: beam.PCollection) -> Upstream:
    found, keeps_order, reached = [], True, [rows]
    for collection in reached:  # The list grows as the walk goes on.
        if lineage := lineage_of(collection):
            found.append(lineage)
        elif step := getattr(collection, "producer", None):
            keeps_order &= isinstance(step.transform, beam.ParDo)
            reached += [earlier for earlier in step.inputs if not any(earlier is seen for seen in reached)]
    return Upstream(found, keeps_order)
