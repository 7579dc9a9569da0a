"""Loads and saves a tokenizer's folder: its model, the record of its training, and its chat template."""

import contextlib
import json
import os
import pkgutil
import shutil
import uuid
from collections.abc import Iterable
from typing import Any, NamedTuple

from beam_tok import storage
from beam_tok.errors import BeamTokError, require_format
from beam_tok.options import MODELS
from beam_tok.text.analysers import Analyser
from beam_tok.text.expression import Unsupported
from beam_tok.tokenizer import hub
from beam_tok.tokenizer.bpe.model import BpeModel
from beam_tok.tokenizer.json_model import require_small_ids
from beam_tok.tokenizer.library import LibraryModel
from beam_tok.tokenizer.model import CONFIG_FILE, FORMAT_VERSION, HF_FILE, OWN_FILE, Model, to_json_bytes
from beam_tok.tokenizer.pretrained.model import PretrainedModel

TRAINING_FILE, ROLES_FILE, TEMPLATE_FILE = "training.json", "special_tokens_map.json", "chat_template.jinja"
# A file of one of these names is a tokenizer's if it is a JSON object with one of these keys.
_TELLING_KEYS = {
    HF_FILE: ("added_tokens",),
    OWN_FILE: ("specials",),
    CONFIG_FILE: ("tokenizer_class", "eos_token", "model_max_length"),
    ROLES_FILE: ("unk_token", "bos_token", "eos_token", "pad_token", "additional_special_tokens"),
    TRAINING_FILE: ("beam_tok_version",),
}
_LARGEST_FILE = 1 << 28
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class Stored(NamedTuple):
    model: Model
    training: dict[str, Any] | None = None
    chat_template: bytes | None = None


def holds_tokenizer(folder: str) -> bool:
    return _model_file(folder) is not None


def check_target(folder: str, *, overwrite: bool) -> None:
    """Refuse a folder in which saving would replace a file that is not a tokenizer's, or a tokenizer unasked."""
    if storage.describe(folder):
        raise BeamTokError(f"{folder} is a file: a tokenizer needs a folder")
    present = {name: file for name in _TELLING_KEYS if (file := storage.describe(f"{folder}/{name}"))}
    recognised = {name for name, file in present.items() if _is_tokenizer_file(file, _TELLING_KEYS[name])}
    for name, file in present.items():
        # A model file that was cut short is not valid JSON, but our training.json beside it shows that it is ours.
        is_vouched_for = name in (HF_FILE, OWN_FILE) and TRAINING_FILE in recognised and len(present) > 1
        is_vouched_for &= not recognised & {HF_FILE, OWN_FILE}
        if name not in recognised and not is_vouched_for:
            raise BeamTokError(f"{file.path} is not a tokenizer's file, and would be lost: choose another folder")
    if not overwrite and holds_tokenizer(folder):
        raise BeamTokError(
            f"{folder} already holds a tokenizer, and stored ids depend on it: "
            "choose another folder, or pass `overwrite`"
        )


def save(folder: str, stored: Stored, *, overwrite: bool) -> None:
    # The model's file is written last, because the folder counts as a tokenizer once that file is there.
    optional = {TRAINING_FILE: stored.training and to_json_bytes(stored.training), TEMPLATE_FILE: stored.chat_template}
    files: dict[str, Any] = {name: data for name, data in optional.items() if data} | stored.model.files()
    if not storage.is_remote(folder) and not os.path.exists(folder) and _save_new_folder(folder, files):
        return
    if all(storage.read(f"{folder}/{name}") == data for name, data in files.items()):
        return  # A step that Beam has retried finds its own work.
    check_target(folder, overwrite=overwrite)
    if _fingerprint_in(folder) != stored.model.fingerprint:
        # A kill must not leave one tokenizer's model beside another's settings.
        storage.remove(f"{folder}/{name}" for name in _TELLING_KEYS)
    for name, data in files.items():
        storage.write(f"{folder}/{name}", data)


def load(name: str, analysers: Iterable[Analyser] = ()) -> Stored:
    """From a folder, from the path of a model's file, or from the Hugging Face hub."""
    source = _find_model_file(name)
    folder, data = os.path.dirname(source), storage.read(source) or b""
    has_usual_name = storage.name_of(source) in (HF_FILE, OWN_FILE)
    training = _read_training(f"{folder}/{TRAINING_FILE}") if has_usual_name else None
    config = _read_object(f"{folder}/{ROLES_FILE}") | _read_object(f"{folder}/{CONFIG_FILE}")
    with _naming_damage(source):
        model = parse_model(source, data, config, analysers)
    if training and training["fingerprint"] != model.fingerprint:
        training = None  # Another tool has edited the tokenizer, so the record no longer describes it.
    return Stored(model, training, storage.read(f"{folder}/{TEMPLATE_FILE}"))


def parse_model(source: str, data: bytes, config: dict[str, Any], analysers: Iterable[Analyser] = ()) -> Model:
    if compiled := PretrainedModel.if_compiled(data, config):
        return compiled
    content = json.loads(data)
    if "format_version" in content:
        require_format(source, content["format_version"], FORMAT_VERSION)
        kind = content.get("kind") or ("word" if content["words"] else "bpe")  # Version 1 named no kind.
        return pkgutil.resolve_name(MODELS[kind].model).from_json(content, analysers)
    with contextlib.suppress(*_DAMAGE):
        return BpeModel.from_tokenizer_json(content, config)
    require_small_ids(content)
    try:
        return PretrainedModel.of(data, content, config)
    except Unsupported as error:
        return LibraryModel.of(data, content, config, str(error))
    except _DAMAGE:  # If the file really is damaged, the library will say how.
        return LibraryModel.of(data, content, config, "it is not laid out as we expect")


def _find_model_file(name: str) -> str:
    if name.endswith(".json"):
        # The file may be a link to a file of another name, as in the hub's cache, so only its folder is resolved.
        path = f"{storage.canonical(os.path.dirname(name))}/{storage.name_of(name)}"
        if storage.describe(path):
            return path
    folder = hub.download(name, [CONFIG_FILE, TEMPLATE_FILE]) if hub.is_hub_name(name) else storage.canonical(name)
    if (source := _model_file(folder)) is None:
        raise BeamTokError(f"no tokenizer at {folder}: expected a folder that holds {HF_FILE}, or a hub's OWNER/NAME")
    return source


def _model_file(folder: str) -> str | None:
    return next((path for name in (HF_FILE, OWN_FILE) if storage.describe(path := f"{folder}/{name}")), None)


def _read_training(path: str) -> dict[str, Any] | None:
    data = storage.read(path)
    if data is None or b"beam_tok_version" not in data[:1000]:  # Other tools write files of this name too.
        return None
    with _naming_damage(path):
        training = json.loads(data)
        require_format(path, training["format_version"], FORMAT_VERSION)
        return training | {"fingerprint": str(training["fingerprint"])}


def _read_object(path: str) -> dict[str, Any]:
    with _naming_damage(path):
        return dict(json.loads(storage.read(path) or b"{}"))


@contextlib.contextmanager
def _naming_damage(path: str) -> Any:
    try:
        yield
    except BeamTokError:
        raise
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise BeamTokError(f"{path} is damaged, or is not a tokenizer: {cause}") from None


def _is_tokenizer_file(file: storage.File, keys: tuple[str, ...]) -> bool:
    try:
        content = json.loads(storage.read(file.path) or b"") if file.size < _LARGEST_FILE else None
    except ValueError, RecursionError:
        return False
    return isinstance(content, dict) and (not content or any(key in content for key in keys))


def _fingerprint_in(folder: str) -> str | None:
    try:
        return load(folder).model.fingerprint
    except BeamTokError:
        return None


def _save_new_folder(folder: str, files: dict[str, bytes]) -> bool:
    """Make the whole folder appear at once. Return False if another run has made it meanwhile."""
    draft = os.path.join(os.path.dirname(folder), f"_draft-{uuid.uuid4().hex}")
    try:
        for name, data in files.items():
            storage.write(f"{draft}/{name}", data)
        with contextlib.suppress(OSError):
            os.rename(draft, folder)
            return True
        return False
    finally:
        shutil.rmtree(draft, ignore_errors=True)
