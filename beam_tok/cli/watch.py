"""`encode --watch`: runs the incremental encode again whenever the inputs have changed."""

import gc
import time
from collections.abc import Callable

from beam_tok.cli.process import Stopped, cause_of
from beam_tok.cli.terminal import note
from beam_tok.corpus.shards import find_shards
from beam_tok.options import ReadOptions

_PAUSE = 1.0  # The inputs are listed at most once in this many seconds.
_IDLE_SHARE = 0.012  # The pause grows with the cost of a listing, so that waiting uses this share of a core.
_RETRY_AFTER = 60.0  # A failed pass is tried again after this many seconds.


def watch(inputs: list[str], reading: ReadOptions, encode: Callable[[], object]) -> int:
    """Call `encode` each time the inputs change, until a signal stops the process.

    A pass that fails is reported and tried again later, so that one bad file does not hold up the others.
    """
    handled, retry_at, last_error = None, float("inf"), ""
    note("watching for new files; stop with Ctrl-C or SIGTERM")
    try:
        while True:
            spent = time.process_time()
            try:
                shards = find_shards(inputs, reading, required=False).shards
                state = hash(tuple(shard[:3] for shard in shards if shard.settled))
                if state != handled or time.monotonic() > retry_at:
                    handled, retry_at = state, float("inf")
                    encode()
                    last_error = ""
                    gc.collect()  # A finished pipeline is one large reference cycle, so only the collector frees it.
                    continue
            except Exception as error:
                retry_at, spent = time.monotonic() + _RETRY_AFTER, time.process_time()
                if cause_of(error) != last_error:
                    note(f"error: {(last_error := cause_of(error))}")
            time.sleep(max(_PAUSE, (time.process_time() - spent) / _IDLE_SHARE))
    except Stopped:
        note("stopped")
        return 0
