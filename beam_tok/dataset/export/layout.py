"""What an export format provides, and the stretch of a split that one file holds."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from beam_tok.dataset.export.documents import Documents
from beam_tok.dataset.parts import StagedFile
from beam_tok.options import ExportOptions

# This yields a split's documents in order, a bucket at a time. Each bucket comes with its position in the split.
Buckets = Iterator[tuple[int, Documents]]


class Stretch(NamedTuple):
    """A file holds the positions from `start` up to `stop`."""

    start: int
    stop: int
    id_type: str


class Layout(Protocol):
    """The functions that an export format's module must have. A format chooses its own unit for positions."""

    def size_of(self, documents: int, tokens: int, id_type: str) -> int:
        """How many positions these documents take."""

    def stretches(self, size: int, id_type: str, options: ExportOptions) -> list[Stretch]:
        """Divide a split of this size into files. The result depends on nothing else."""

    def write(self, buckets: Buckets, stretch: Stretch, options: ExportOptions, staging: str) -> dict[str, StagedFile]:
        """Write one stretch, from the buckets that overlap it. The keys of the result are the files' suffixes."""
