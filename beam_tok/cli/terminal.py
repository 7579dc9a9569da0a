"""Prints lines. Text from a corpus is escaped, so that it cannot send control codes to a terminal."""

import contextlib
import functools
import json
import re
import sys
import time
from typing import Any

from beam_tok.errors import BeamTokError

# This matches control characters, line separators, bidirectional overrides, and the surrogates that stand for invalid
# bytes.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """The text on one line, with each character that a terminal would act on written as a JSON escape."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def say(line: str) -> None:
    print(inert(line), flush=True)


def note(line: str) -> None:
    with contextlib.suppress(OSError):  # After SIGHUP, the terminal is gone.
        print(inert(f"beam-tok: {line}"), file=sys.stderr, flush=True)


def quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def typed_text(argument: str) -> str:
    """An argument's bytes, read as UTF-8 whatever the locale."""
    try:
        return argument.encode("utf-8", "surrogateescape").decode()
    except UnicodeError:
        raise BeamTokError("TEXT is not valid UTF-8") from None


@functools.cache
def prepare_kernels() -> None:
    """Set Numba up for a command. The user is told, once, if it has to compile a kernel that is not in the cache."""
    from numba.core import event

    from beam_tok.jit.kernels import skip_extensions

    skip_extensions()

    class Announcer(event.Listener):
        said = False

        def on_start(self, _event: Any) -> None:
            if not self.said:
                self.said = True
                note("compiling for this machine, which takes some seconds the first time that a step is used")

        def on_end(self, _event: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
