"""Keeps large arguments out of the pipeline's graph, because Beam compresses and expands each step many times."""

import pickle
import uuid
from functools import lru_cache
from pathlib import Path
from typing import Any

import apache_beam as beam

from beam_tok import storage
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.transforms._beam.runners import is_runner, temp_folder
from beam_tok.transforms._beam.shipping import send_extras


def for_workers(tokenizer: Any, pipeline: beam.Pipeline) -> Any:
    """Return the tokenizer in a form that a step can take as an argument.

    A collection becomes a side input. Any other tokenizer loses its training record, which makes it small enough to
    travel in the graph. On the local runner it travels in a temp file instead.
    """
    if isinstance(tokenizer, beam.PCollection):
        return beam.pvalue.AsSingleton(tokenizer)
    if isinstance(tokenizer, beam.pvalue.AsSideInput | _TokenizerInFile):
        return tokenizer
    model = (tokenizer if isinstance(tokenizer, Tokenizer) else Tokenizer.load(tokenizer)).model
    send_extras(pipeline, model.extras)
    if not is_runner(pipeline.runner, "FnApiRunner"):
        return Tokenizer(model)
    return _TokenizerInFile(model, _store(pipeline, model))


def from_launcher(pipeline: beam.Pipeline, value: Any) -> beam.PCollection:
    """A collection of one large value, for a local runner."""
    return pipeline | "BeginLoad" >> beam.Impulse() | "Load" >> beam.Map(_load, _store(pipeline, value))


def _store(pipeline: beam.Pipeline, value: Any) -> Path:
    path = Path(temp_folder(pipeline), uuid.uuid4().hex)
    with storage.naming(str(path)):
        path.write_bytes(pickle.dumps(value))
    return path


def _load(_impulse: bytes, path: Path) -> Any:
    return pickle.loads(path.read_bytes())


class _TokenizerInFile(Tokenizer):
    """A tokenizer that pickles as the path of a temp file, which keeps a local pipeline's graph small."""

    def __init__(self, model: Any, path: Path) -> None:
        super().__init__(model)
        self._path = path

    def __reduce__(self) -> tuple[Any, ...]:
        return _read, (self._path,)


@lru_cache(2)
def _read(path: Path) -> Tokenizer:
    return _TokenizerInFile(pickle.loads(path.read_bytes()), path)
