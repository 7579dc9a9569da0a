"""`_dataset.json`: the settings that all of a dataset's rows share, and the generation that its files belong to.

Each overwrite starts a new generation, and every file's name says which generation it is from. So a run that began
before an overwrite can neither add rows to the new dataset nor remove any.
"""

import base64
import json
from typing import Any, NamedTuple

import pyarrow as pa

from beam_tok import storage
from beam_tok.corpus.batch import Batch
from beam_tok.errors import BeamTokError, require_format
from beam_tok.options import TOKEN_COLUMNS

FORMAT_VERSION = 2
SETTINGS_FILE = "_dataset.json"
UNRECORDED = -1  # Version 1 recorded that rows end in an EOS id, but not which id.
REPAIR = "run beam-tok verify --repair on the dataset"
READING = ("text_field", "id_field", "record")
_MOST_SHOWN = 200  # A nested column's type can run to pages.
_LABELS = {"tokenizer": "tokenizer", "bos": "`bos` id", "eos": "`eos` id", "columns": "set of kept columns"}


class Settings(NamedTuple):
    tokenizer: str  # This is the tokenizer's fingerprint.
    bos: int | None
    eos: int | None
    specials: str
    kept: pa.Schema
    # These three are None as long as the dataset holds only a user's own rows.
    text_field: str | tuple[str, ...] | None
    id_field: str | None
    record: str | None
    generation: int = 0
    format_version: int = FORMAT_VERSION

    @staticmethod
    def of(batch: Batch) -> Settings:
        assert batch.token_settings is not None
        kept = pa.schema(field for field in batch.records.schema if field.name not in TOKEN_COLUMNS)
        reading: dict[str, Any] = {name: getattr(batch.reading, name, None) for name in READING}
        return Settings(**batch.token_settings._asdict(), kept=kept, **reading)

    @staticmethod
    def from_json(content: dict[str, Any]) -> Settings:
        if content["format_version"] == 1:
            content = content | {"bos": None, "eos": UNRECORDED if content["eos"] else None}
            content |= {"specials": "text", "generation": 0}
        if isinstance(content["text_field"], list):
            content = content | {"text_field": tuple(content["text_field"])}
        kept = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(content["schema"])))
        if not isinstance(content["generation"], int) or content["generation"] < 0:
            raise ValueError("its generation is not a whole number")
        return Settings(**{name: content[name] for name in Settings._fields if name != "kept"}, kept=kept)

    def to_json(self) -> dict[str, Any]:
        content = {name: value for name, value in self._asdict().items() if name != "kept"}
        return content | {"columns": self.columns, "schema": base64.b64encode(self.kept.serialize()).decode()}

    @property
    def columns(self) -> dict[str, str]:
        return {field.name: str(field.type) for field in self.kept}

    @property
    def shared(self) -> dict[str, Any]:
        """What rows must agree on to share a dataset, as `require_same` takes it."""
        names = ("tokenizer", "bos", "eos", "specials", "columns", *READING)
        return {name: getattr(self, name) for name in names}

    def require_same(self, dataset: str, wanted: dict[str, Any]) -> None:
        """Raise an error if a setting in `wanted` differs from the dataset's.

        `wanted` may leave settings out. Column types are unknown until the input is read, so `wanted["columns"]` may be
        just a sorted list of names.
        """
        for name, value in wanted.items():
            found = sorted(self.columns) if isinstance(value, list) else self.shared[name]
            is_open = None in (found, value) if name in READING else found == UNRECORDED and value is not None
            if found != value and not is_open:
                shown = "none" if found is None else json.dumps(found, ensure_ascii=False)
                shown = shown if len(shown) <= _MOST_SHOWN else f"{shown[:_MOST_SHOWN]}..."
                raise BeamTokError(
                    f"{dataset} was made with another {_LABELS.get(name, f'`{name}`')} ({shown}): "
                    "match it, choose another folder, or pass `overwrite`"
                )

    def completed_by(self, other: Settings) -> Settings:
        """These settings, with any value that is not yet recorded taken from `other`."""
        reading = {name: getattr(self, name) or getattr(other, name) for name in READING}
        return self._replace(eos=other.eos if self.eos == UNRECORDED else self.eos, **reading)


def read_settings(dataset: str) -> Settings | None:
    path = f"{dataset}/{SETTINGS_FILE}"
    if (data := storage.read(path)) is None:
        return None
    try:
        content = json.loads(data)
        require_format(path, int(content["format_version"]), FORMAT_VERSION)
        return Settings.from_json(content)
    except BeamTokError:
        raise
    except LookupError, TypeError, ValueError, OSError, pa.ArrowException:
        raise DamagedSettings(f"{path} is damaged: {REPAIR}") from None


def write_settings(dataset: str, settings: Settings, *, replace: bool = True) -> None:
    content = settings._replace(format_version=FORMAT_VERSION).to_json()
    storage.write_json(f"{dataset}/{SETTINGS_FILE}", content, replace=replace)
    storage.flush_folder(dataset)


class DamagedSettings(BeamTokError):
    """`_dataset.json` is there, but cannot be read."""
