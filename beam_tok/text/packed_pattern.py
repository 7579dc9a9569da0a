"""Keeps a word split small in a pipeline's graph."""

import zlib
from functools import cache
from typing import Any


class PackedPattern(str):
    """The word split's pattern, compressed when it is pickled.

    It repeats long sets of characters, so it shrinks a lot.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (_pack(self),)


@cache
def _pack(pattern: str) -> bytes:
    return zlib.compress(pattern.encode())


@cache
def _unpack(packed: bytes) -> PackedPattern:
    return PackedPattern(zlib.decompress(packed).decode())
