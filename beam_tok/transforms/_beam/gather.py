"""Gathers a user's own elements into batches, keeping the elements of different windows apart."""

from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from beam_tok.corpus.batch import Batch
from beam_tok.text.texts import BATCH_SIZE

_ROW_OVERHEAD = 64  # Each element counts as this many more bytes, so that a batch of tiny records is bounded too.
# Holding many more rows than this would make Python's garbage collector walk the whole heap again and again.
_FEW_ROWS = 1000


def gather(
    rows: beam.PCollection,
    to_batch: Callable[..., Batch],
    size_of: Callable[[Any], int],
    label: str,
    *,
    infers_types: bool = False,
) -> beam.PCollection:
    """Gather elements into batches.

    `to_batch` takes a list of elements and a list of their timestamps. `size_of` estimates an element's bytes.
    If `to_batch` infers the types of columns, batches are as large as they can be, so that it sees many values.
    """
    return rows | label >> beam.ParDo(
        _Gather(to_batch, size_of, _ROW_OVERHEAD if infers_types else BATCH_SIZE // _FEW_ROWS)
    ).with_output_types(Batch)


class _Gather(beam.DoFn):
    def __init__(self, to_batch: Callable[..., Batch], size_of: Callable[[Any], int], overhead: int) -> None:
        self._to_batch, self._size_of, self._overhead = to_batch, size_of, overhead

    def start_bundle(self) -> None:
        self._waiting: dict[Any, tuple[list[Any], list[int]]] = {}
        self._windows = self._pane = None
        self._size = 0

    def process(self, element: Any, placed: Any = beam.DoFn.WindowedValueParam) -> Any:
        # The lists are looked up only when the windows or the pane change, because hashing them for each element is
        # slow.
        if placed.windows != self._windows or placed.pane_info is not self._pane:
            self._windows, self._pane = placed.windows, placed.pane_info
            self._lists = [self._waiting.setdefault((window, self._pane), ([], [])) for window in placed.windows]
        for elements, micros in self._lists:
            elements.append(element)
            micros.append(placed.timestamp_micros)
        self._size += (2 * len(element) if type(element) is str else self._size_of(element)) + self._overhead
        return self.finish_bundle() if self._size >= BATCH_SIZE else None

    def finish_bundle(self) -> Iterator[WindowedValue]:
        waiting = self._waiting
        self.start_bundle()
        for (window, pane), (elements, micros) in waiting.items():
            yield WindowedValue(self._to_batch(elements, micros), Timestamp(micros=min(micros)), [window], pane)
