"""A collection's *lineage* is what our transforms remember about it, for a later transform to find.

Users see rows, but our transforms work on Arrow batches. If one of our transforms directly follows another, it takes
the batches as they are, which is faster and gives the same result. After a user's step, it gathers the rows into
batches again, and looks upstream for what rows cannot carry, such as the rejects. So adding a step that changes no row
changes no result.
"""

from typing import Any, NamedTuple

import apache_beam as beam

from beam_tok.options import CountOptions, ReadOptions

_ATTRIBUTE = "_beam_tok_lineage"
Fields = dict[str, Any]  # This maps each field's name to its Python type.


class Files(NamedTuple):
    """The files that ReadCorpus reads."""

    listing: beam.PCollection  # It holds one Listing.
    reading: ReadOptions
    kept_types: Any  # These are the kept columns' Arrow types, as a dict or as a side input that holds one.


class Records(NamedTuple):
    """The lineage of the rows from ReadCorpus or Encode."""

    batches: beam.PCollection
    kept: Fields
    files: Files | None = None  # This is set if each row can still be traced to the file that it came from.
    edited: bool = False  # This is true if the rows have passed through a user's step.
    # These are the batches from before a user's step. They are kept for their receipts and rejects.
    accounts: tuple[beam.PCollection, ...] = ()
    guards: tuple[Any, ...] = ()  # These are the `guard.Guard` steps upstream.


class Words(NamedTuple):
    """The lineage of the rows from CountWords or ReadCounts."""

    name: str  # This is the folder of stored counts, or a description to use in messages.
    splitting: dict[str, Any]  # This says how the text was split into words, as `_counts.json` records it.
    totals: beam.PCollection  # This holds dicts for `sum_totals` to add up.
    # Only CountWords sets `options` and `parcels`. Each word is in exactly one parcel.
    options: CountOptions | None = None
    parcels: beam.PCollection | None = None
    sample: beam.PCollection | None = None  # If a base is being extended, this holds one sample of the records.
    # Only ReadCounts sets `batches`. They have the columns `word`, `count` and `source`.
    batches: beam.PCollection | None = None


class Upstream(NamedTuple):
    found: list[Any]  # This has the nearest lineage on each path upstream.
    keeps_order: bool  # This is true if every step in between is a ParDo, so that nothing was shuffled or merged.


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
