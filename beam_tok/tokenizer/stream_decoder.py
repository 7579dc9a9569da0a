"""Decodes ids one at a time, as a model generates them."""

from collections.abc import Callable

_BROKEN = "\ufffd"  # Decoding gives this for the bytes of a character that is not yet complete.


class StreamDecoder:
    """Joined together, all that `step` and then `finish` return is what decoding all the ids at once would give."""

    def __init__(self, decode: Callable[[list[int]], str]) -> None:
        self._decode = decode
        # Some ids that are decoded already stay in the window, because a tokenizer may drop the space before the first.
        self._window: list[int] = []
        self._context = 0  # The window starts with this many such ids.
        self._given = 0  # This many characters of the window's text have been returned.

    def step(self, token_id: int) -> str:
        """The text that this id completes. It is empty while a character still lacks some of its bytes."""
        text = self._decode([*self._window, token_id])
        self._window.append(token_id)
        new = text.rstrip(_BROKEN)[self._given :]
        self._given += len(new)
        if new and self._given == len(text):
            del self._window[: self._context]
            self._context, self._given = len(self._window), len(self._decode(self._window))
        return new

    def finish(self) -> str:
        """Any text that is still held back, with U+FFFD for an incomplete character. The decoder then starts afresh."""
        rest = self._decode(self._window)[self._given :]
        self._window, self._context, self._given = [], 0, 0
        return rest
