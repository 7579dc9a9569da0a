"""Counting in bounded memory, by many workers. Beam and local threads both run these three steps.

1. Each worker counts into a `PartialCounts`, which hands its table over whenever that is full.
2. Those tables are split into partitions by the hash of each word.
3. Each partition is summed. Every word is then in exactly one table.
"""

from collections.abc import Callable, Iterable, Iterator

from beam_tok.tables.parcels import Parcel, pack
from beam_tok.tables.word_table import BUCKETS, WordCounter, WordTable

Finish = Callable[[WordTable], WordTable] | None
_PARTITION_STEP = 8  # The number of partitions is a multiple of this, so that workers get equal numbers of them.
# Long words, such as Thai phrases, seldom come again. Holding more bytes of them costs more than summing them later.
_MOST_LONG_WORDS = 32 << 20


class PartialCounts:
    def __init__(self, max_memory: int, spill: str | None) -> None:
        self.counter, self._limit, self._spill = WordCounter(), _counter_size(max_memory), spill

    @property
    def is_full(self) -> bool:
        return self.counter.size > self._limit or self.counter.size_of_long_words > _MOST_LONG_WORDS

    def drain(self) -> Iterator[Parcel]:
        return pack(self.counter.drain(), self._spill)


def count_partitions(total_size: int, max_memory: int) -> int:
    """The number of partitions grows with the data, so that each stays small enough to sum."""
    partition_size = min(_counter_size(max_memory) // 4, 16 << 20)
    return min(_PARTITION_STEP * (1 + total_size // (_PARTITION_STEP * partition_size)), BUCKETS)


def sum_partition(parcels: Iterable[Parcel], spill: str | None, finish: Finish = None) -> Iterator[Parcel]:
    counter = WordCounter()
    for parcel in parcels:
        counter.add_table(parcel.open())
    return pack(map(finish, counter.drain()) if finish else counter.drain(), spill)


def _counter_size(max_memory: int) -> int:
    return min(max(max_memory // 4, 1 << 20), 256 << 20)
