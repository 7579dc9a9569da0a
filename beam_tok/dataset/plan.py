"""Decides which shards a dataset still needs, knowing a file again after it was touched, moved or copied."""

import os
from collections import defaultdict
from dataclasses import dataclass, field

from beam_tok import storage
from beam_tok.corpus.digests import digest_of_shard, head_digest
from beam_tok.corpus.shards import Shard, key_for, unpacked_name
from beam_tok.dataset import ledger
from beam_tok.dataset.ledger import Marker
from beam_tok.options import ReadOptions


@dataclass
class Plan:
    new: list[Shard] = field(default_factory=list)
    changed: list[Shard] = field(default_factory=list)  # or left unfinished; each has its old marker's key
    unchanged: int = 0
    moved: list[tuple[str, str]] = field(default_factory=list)  # from, to
    absent: list[Marker] = field(default_factory=list)  # no longer among the inputs
    restamped: list[Marker] = field(default_factory=list)  # the same rows, under a new path or timestamp

    @property
    def to_encode(self) -> list[Shard]:
        return self.new + self.changed

    def lookalikes(self) -> list[Marker]:
        """Absent shards that may have moved with the others, and been edited past knowing."""
        names = {storage.name_of(shard.source) for shard in self.new}
        left = {os.path.dirname(old) for old, _ in self.moved}
        return [m for m in self.absent if os.path.dirname(m.path) in left and storage.name_of(m.path) in names]

    def update_ledger(self, dataset: str, *, prune: bool) -> None:
        storage.map_requests(lambda marker: _restamp(dataset, marker), self.restamped, near=dataset)
        for marker in self.absent if prune else ():
            ledger.remove_shard(dataset, marker)


def make_plan(contents: ledger.Contents, shards: list[Shard], options: ReadOptions) -> Plan:
    """This only reads."""
    plan = Plan()
    markers = {marker.path: marker for marker in contents.markers if marker.digest}
    known = {shard.source: markers.pop(shard.source, None) for shard in shards}
    strays, keys = _Strays(list(markers.values())), {marker.key for marker in contents.markers}
    for shard in shards:
        if own := known[shard.source]:
            marker, same = own, shard.size == own.size and (shard.changed == own.changed or _begins_with(shard, own))
        elif stray := strays.take(shard):
            marker, same = stray, shard.size == stray.size
            plan.moved.append((stray.path, shard.source))
        elif stray := strays.take_repacked(shard):
            marker, same = stray, False
        else:
            while shard.key in keys:  # the shard that once had this path has moved on, with its key
                shard = shard._replace(key=key_for(shard.key))
            plan.new.append(shard)
            continue
        # Its rows are named after the path that it had. Once another file has that path, they would share ids.
        displaced = marker.source != shard.source and marker.source in known
        if displaced or not same or _reads_otherwise(shard, marker, options) or not marker.is_whole(contents.parts):
            plan.changed.append(shard._replace(key=marker.key))
            continue
        plan.unchanged += 1
        if (shard.source, shard.stamp) != (marker.path, marker.changed):
            plan.restamped.append(marker._replace(path=shard.source, changed=shard.stamp))
    plan.absent = list(strays.left.values())
    return plan


class _Strays:
    """Markers whose files are not among the inputs, for an unknown file to prove that it is one of them."""

    def __init__(self, markers: list[Marker]) -> None:
        self.left = {marker.key: marker for marker in markers}
        self._by_stem = {unpacked_name(marker.path): marker for marker in markers}
        self._by_head: dict[str, list[Marker]] = defaultdict(list)
        for marker in sorted(markers, key=lambda marker: -marker.size):
            if marker.counts["records"]:
                self._by_head[marker.head].append(marker)

    def take(self, shard: Shard) -> Marker | None:
        """The one with the same bytes; or one that it has grown from, which has the same name or is gone."""
        if not self._by_head:
            return None
        candidates = self._by_head.get(head_digest(shard), [])
        name = storage.name_of(shard.source)
        for marker in sorted(candidates, key=lambda marker: storage.name_of(marker.path) != name):
            fits = marker.size == shard.size or (
                marker.size < shard.size and (storage.name_of(marker.path) == name or not storage.describe(marker.path))
            )
            if fits and marker.key in self.left and _begins_with(shard, marker):
                candidates.remove(marker)
                return self.left.pop(marker.key)
        return None

    def take_repacked(self, shard: Shard) -> Marker | None:
        """The one that was compressed or unpacked in place, as `a.txt` to `a.txt.gz`."""
        marker = self._by_stem.get(unpacked_name(shard.source))
        return self.left.pop(marker.key, None) if marker and not storage.describe(marker.path) else None


def _reads_otherwise(shard: Shard, marker: Marker, options: ReadOptions) -> bool:
    """Whether corrected options would give other records. A file that was valid UTF-8 throughout has proved itself."""
    if marker.counts["rejects"] and marker.max_record_size < int(options.max_record_size):
        return True
    in_doubt = marker.encoding != "utf-8" or marker.counts["rejects"] > 0
    return marker.format != shard.format or (in_doubt and marker.encoding != options.encoding)


def _begins_with(shard: Shard, marker: Marker) -> bool:
    return digest_of_shard(shard._replace(size=marker.size), marker.slices) == marker.digest


def _restamp(dataset: str, marker: Marker) -> None:
    latest = ledger.read_marker(dataset, marker.key)
    if latest and latest.files == marker.files:  # unless another run has replaced it meanwhile
        ledger.write_marker(dataset, marker)
