"""Megatron's indexed dataset: a .bin of all the ids end to end, and an .idx that says where each document is."""

import struct

import numpy as np

from beam_tok.dataset.export.layout import Buckets, Stretch
from beam_tok.dataset.parts import StagedFile, closed_file
from beam_tok.dataset.staging import new_staged_file
from beam_tok.options import ExportOptions

FILE_SIZE = 2 << 30
# A position is a byte of the .bin. Each document counts as this many more, which bounds the memory for the index.
_DOCUMENT_SIZE = 128
_HEADER = struct.Struct("<9sQBQQ")  # It holds the mark, the version, the type's code, and two counts.
_TYPE_CODES = {"uint16": 8, "int32": 4}


def size_of(documents: int, tokens: int, id_type: str) -> int:
    return tokens * np.dtype(id_type).itemsize + _DOCUMENT_SIZE * documents


def stretches(size: int, id_type: str, options: ExportOptions) -> list[Stretch]:
    """The files are of equal size, so that the last is never tiny."""
    files = -(-size // FILE_SIZE)
    return [Stretch(size * n // files, size * (n + 1) // files, id_type) for n in range(files)]


def write(buckets: Buckets, stretch: Stretch, options: ExportOptions, staging: str) -> dict[str, StagedFile]:
    """A document goes whole into the file in whose stretch it starts."""
    data, all_lengths, id_size = None, [], np.dtype(stretch.id_type).itemsize
    for position, documents in buckets:
        sizes = documents.lengths.astype(np.int64) * id_size + _DOCUMENT_SIZE
        _, own, _ = documents.cut(np.searchsorted(position + np.cumsum(sizes) - sizes, stretch[:2]))
        if len(own.lengths):
            data = data or new_staged_file(staging, "bin")
            data.write(own.ids.astype(stretch.id_type, copy=False).view(np.uint8).data)
            all_lengths.append(own.lengths.copy())
    if data is None:
        return {}
    lengths, index = np.concatenate(all_lengths), new_staged_file(staging, "idx")
    index.write(_HEADER.pack(b"MMIDIDX\0\0", 1, _TYPE_CODES[stretch.id_type], len(lengths), len(lengths) + 1))
    index.write(lengths.tobytes())
    index.write(((np.cumsum(lengths, dtype=np.int64) - lengths) * id_size).tobytes())
    index.write(np.arange(len(lengths) + 1, dtype=np.int64).tobytes())  # Each document is one sequence.
    return {"bin": closed_file(data), "idx": closed_file(index)}
