"""Object stores. `storage` calls these for any path that has a scheme, such as s3://.

S3 and GCS are reached through their makers' clients. Beam's own file systems build a client for every call, and give
neither an object's ETag nor its generation.
"""

import contextlib
import threading
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from beam_tok.errors import BeamTokError, require_extra
from beam_tok.private_beam import file_system_options
from beam_tok.stores.store import Store

# For each scheme, this gives our module, the client's module, and the extra that installs the client.
_CLIENTS = {"s3": ("s3", "boto3", "aws"), "gs": ("gcs", "google.cloud.storage", "gcp")}
_stores: dict[str, tuple[Any, Store]] = {}  # Each store is kept with the pipeline options that it was made for.
_lock = threading.Lock()


def extra_for(path: str) -> str | None:
    """The extra that a worker needs to reach this path."""
    return _CLIENTS[scheme][2] if (scheme := path.partition("://")[0]) in _CLIENTS else None


@contextlib.contextmanager
def store_for(path: str) -> Iterator[Store]:
    """The process's one store for this path's scheme. Its client's errors become OSErrors that name the path."""
    store = None
    try:
        yield (store := _store(path.partition("://")[0]))
    except BeamTokError:
        raise
    except Exception as error:  # Each client raises its own types of error.
        kind = FileNotFoundError if store and store.status_of(error) == 404 else OSError
        raise kind(f"{path}: {error}") from error


def _store(scheme: str) -> Store:
    options = file_system_options()
    with _lock:
        if scheme not in _stores or _stores[scheme][0] is not options:
            module = "beam_file_system"
            if scheme in _CLIENTS:
                module, client, extra = _CLIENTS[scheme]
                require_extra(f"a path on {scheme}://", client, extra)
            _stores[scheme] = options, import_module(f"{__name__}.{module}").connect(scheme, options)
        return _stores[scheme][1]
