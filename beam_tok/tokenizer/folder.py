"""A tokenizer's folder: its model, and the record of its training."""

import contextlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable
from typing import Any

from beam_tok import storage
from beam_tok.errors import BeamTokError, require_format
from beam_tok.text.analysers import Analyser
from beam_tok.tokenizer import library as foreign
from beam_tok.tokenizer.bpe import hf_format, own_format
from beam_tok.tokenizer.bpe.encoder import tables_for
from beam_tok.tokenizer.bpe.model import Model
from beam_tok.tokenizer.library import ForeignModel

HF_FILE, OWN_FILE = "tokenizer.json", "model.json"
CONFIG_FILE, TRAINING_FILE = "tokenizer_config.json", "training.json"
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)

Stored = tuple[Model | ForeignModel, dict[str, Any] | None]


def holds_tokenizer(folder: str) -> bool:
    return _model_file(folder) is not None


def refuse_overwrite(folder: str) -> None:
    if holds_tokenizer(folder):
        raise BeamTokError(
            f"{folder} already holds a tokenizer, and stored ids depend on it: "
            "choose another folder, or pass --overwrite"
        )


def save(folder: str, model: Model | ForeignModel, training: dict[str, Any] | None, *, overwrite: bool) -> None:
    # The model goes last: the folder counts as a tokenizer once that is there.
    if isinstance(model, ForeignModel):
        files = {CONFIG_FILE: _dump(model.config), HF_FILE: model.contents()}
    elif model.is_plain_bpe:
        files = {CONFIG_FILE: _dump(hf_format.config_json(model)), HF_FILE: _dump(hf_format.model_json(model))}
    else:
        files = {OWN_FILE: _dump(own_format.model_json(model))}
    files = ({TRAINING_FILE: _dump(training)} if training else {}) | files
    if not storage.is_remote(folder) and not os.path.exists(folder):
        draft = os.path.join(os.path.dirname(folder), f"_draft-{uuid.uuid4().hex}")
        try:
            for name, data in files.items():
                storage.write(f"{draft}/{name}", data)
            with contextlib.suppress(OSError):  # another run made the folder meanwhile
                return os.rename(draft, folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    if not overwrite:
        last = list(files)[-1]
        if storage.read(f"{folder}/{last}") == files[last]:
            return None  # a retried step finds its own work
        refuse_overwrite(folder)
    storage.remove(f"{folder}/{name}" for name in (HF_FILE, OWN_FILE, CONFIG_FILE, TRAINING_FILE))
    for name, data in files.items():
        storage.write(f"{folder}/{name}", data)
    return None


def load(name: str, analysers: Iterable[Analyser] = ()) -> Stored:
    """From a folder, from the path of its model's file, or from the Hugging Face hub."""
    path = storage.canonical(foreign.download(name) if foreign.is_hub_name(name) else name)
    if name.endswith(".json"):  # it may be a link to a file of another name, as in the hub's cache
        path = f"{storage.canonical(os.path.dirname(name))}/{storage.name_of(name)}"
    source = path if path.endswith(".json") and storage.describe(path) else _model_file(path)
    if source is None:
        raise BeamTokError(f"no tokenizer at {path}: expected a folder that holds {HF_FILE}, or a hub's OWNER/NAME")
    folder, data = os.path.dirname(source), storage.read(source) or b""
    record = storage.read(f"{folder}/{TRAINING_FILE}") if storage.name_of(source) in (HF_FILE, OWN_FILE) else None
    try:
        content = json.loads(data)
        try:
            model = _parse_model(source, content, analysers)
        except _DAMAGE:
            if b"beam_tok_version" in (record or b"") or "format_version" in content:
                raise
            return ForeignModel.of(data, content, json.loads(storage.read(f"{folder}/{CONFIG_FILE}") or b"{}")), None
        if record is None:
            return model, None
        source, training = f"{folder}/{TRAINING_FILE}", json.loads(record)
        require_format(source, training["format_version"], own_format.FORMAT_VERSION)
        if training["fingerprint"] != model.fingerprint:
            raise ValueError("it describes another model than the one beside it")
    except BeamTokError:
        raise
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise BeamTokError(f"{source} is damaged, or is not a tokenizer: {cause}") from None
    return model, training


def _parse_model(source: str, content: dict[str, Any], analysers: Iterable[Analyser]) -> Model:
    if "format_version" in content:
        require_format(source, content["format_version"], own_format.FORMAT_VERSION)
        model = own_format.parse_model(content, analysers)
    else:
        model = hf_format.parse_model(content)
    if not model.words:
        tables_for(model)  # building them finds what else may be wrong
    return model


def _model_file(folder: str) -> str | None:
    return next((path for name in (HF_FILE, OWN_FILE) if storage.describe(path := f"{folder}/{name}")), None)


def _dump(content: dict[str, Any]) -> bytes:
    return json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"
