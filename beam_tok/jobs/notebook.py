"""`beam_tok.train`: a tokenizer from text in memory or from files, in one call."""

import os
from collections.abc import Iterable
from dataclasses import fields
from itertools import chain, islice
from typing import Any, Unpack

import pyarrow as pa

from beam_tok.corpus.batch import Batch
from beam_tok.corpus.finding import input_names
from beam_tok.corpus.receipts import Receipt
from beam_tok.corpus.shards import find_shards, refuse_unused_options
from beam_tok.errors import BeamTokError
from beam_tok.jobs.recipe import refuse_settled_options
from beam_tok.jobs.sharing import Sharing
from beam_tok.jobs.training import Corpus, corpus_of, train_here
from beam_tok.keywords import TrainFilesKeywords
from beam_tok.options import ReadOptions, TrainOptions
from beam_tok.text.batching import batches_of_texts, is_arrow, require_many
from beam_tok.text.texts import Texts
from beam_tok.tokenizer.tokenizer import Tokenizer


def train(
    texts: Iterable[str] | Iterable[os.PathLike[str]] | os.PathLike[str], **options: Unpack[TrainFilesKeywords]
) -> Tokenizer:
    """Train a tokenizer on every core of this machine. It is the one that `beam-tok train` gives for the same records.

    `texts` is any iterable of strings, a pandas or Arrow column, or one or more `pathlib.Path`s of files, folders or
    globs. A string is always a text, and never a path.

    >>> train(["low lower lowest", "new newer newest"], merges=5).tokenize("lowest")
    ['lo', 'we', 's', 't']
    """
    given: dict[str, Any] = dict(options)
    reading = {field.name: given.pop(field.name) for field in fields(ReadOptions) if field.name in given}
    refuse_settled_options(given)
    training, items = TrainOptions(**given), [texts] if isinstance(texts, os.PathLike) else texts
    if isinstance(items, str):
        raise TypeError("train takes many strings: put one text in a list, or give a path as a pathlib.Path")
    # `texts` is iterated over only once, because even something that is no iterator may have only one pass to give.
    require_many(items)
    rest: Any = items if is_arrow(items) else iter(items)
    head: list[Any] = [] if is_arrow(items) else list(islice(rest, 1))
    rest = chain(head, rest) if head else rest
    if head and isinstance(head[0], os.PathLike):
        read_options = ReadOptions(**reading)
        shards = find_shards(input_names(rest), read_options).shards
        refuse_unused_options(shards, read_options)
        return train_here(corpus_of(shards, read_options, training, Sharing()), training)
    if unused := [*reading, *(name for name in ("weights", "weight_field") if given.get(name))]:
        raise BeamTokError(f"`{unused[0]}` applies only to files, which are given as pathlib.Path")
    if training.phrases and not is_arrow(rest):  # Phrases are counted in a second pass.
        rest = pa.chunked_array([batch.to_arrow() for batch in batches_of_texts(rest)], pa.string())
    return train_here(Corpus(lambda: batches_of_texts(rest), _as_batch), training)


def _as_batch(texts: Texts) -> list[Batch]:
    return [Batch(pa.record_batch({"text": texts.to_arrow()}), Receipt(texts.number))]
