"""Fetches a tokenizer from the Hugging Face hub."""

import contextlib
import os
import re
from collections.abc import Iterable

from beam_tok.errors import BeamTokError, require_extra
from beam_tok.tokenizer.model import HF_FILE


def is_hub_name(name: str) -> bool:
    """Whether this is OWNER/NAME, and does not look like a path. A mistyped path must not fetch a stranger's file."""
    match = re.fullmatch(r"(\w[-\w.]*)/\w[-\w.]*", name)
    return bool(match and not os.path.lexists(match[1]) and not name.endswith(".json"))


def download(name: str, other_files: Iterable[str] = ()) -> str:
    """Return the local folder of its tokenizer.json, and of those `other_files` that it has."""
    require_extra(
        f"no tokenizer at {name}: it is no folder here, and if it is a hub's name, fetching it", "huggingface_hub", "hf"
    )
    from huggingface_hub import errors, hf_hub_download

    try:
        folder = os.path.dirname(hf_hub_download(name, HF_FILE))
        for file in other_files:
            with contextlib.suppress(errors.EntryNotFoundError):
                hf_hub_download(name, file, revision=os.path.basename(folder))
    except Exception as error:  # The hub's HTTP client has errors of its own.
        cause = str(error).strip().partition("\n")[0]
        raise BeamTokError(f"no tokenizer at {name}: it is no folder here, and the hub says: {cause}") from None
    return folder
