"""Train a cluster-aware BPE tokenizer on Apache Beam, and encode corpora to Parquet."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from beam_tok.errors import BeamTokError as BeamTokError
    from beam_tok.jobs.notebook import train as train
    from beam_tok.text.segment import segment as segment
    from beam_tok.tokenizer.tokenizer import Tokenizer as Tokenizer
    from beam_tok.transforms.count_words import CountWords as CountWords
    from beam_tok.transforms.encode import Encode as Encode
    from beam_tok.transforms.export_tokens import ExportTokens as ExportTokens
    from beam_tok.transforms.make_pipeline import make_pipeline as make_pipeline
    from beam_tok.transforms.read_corpus import ReadCorpus as ReadCorpus
    from beam_tok.transforms.read_counts import ReadCounts as ReadCounts
    from beam_tok.transforms.train_bpe import TrainBpe as TrainBpe
    from beam_tok.transforms.update_dataset import UpdateDataset as UpdateDataset
    from beam_tok.transforms.write_counts import WriteCounts as WriteCounts
    from beam_tok.transforms.write_tokens import WriteTokens as WriteTokens

__version__ = "0.4.0"

# Names load on first use, so that `Tokenizer` does not import Beam and `--help` imports nothing.
_HOMES = {
    "BeamTokError": "errors",
    "CountWords": "transforms.count_words",
    "Encode": "transforms.encode",
    "ExportTokens": "transforms.export_tokens",
    "ReadCorpus": "transforms.read_corpus",
    "ReadCounts": "transforms.read_counts",
    "Tokenizer": "tokenizer.tokenizer",
    "TrainBpe": "transforms.train_bpe",
    "UpdateDataset": "transforms.update_dataset",
    "WriteCounts": "transforms.write_counts",
    "WriteTokens": "transforms.write_tokens",
    "make_pipeline": "transforms.make_pipeline",
    "segment": "text.segment",
    "train": "jobs.notebook",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'beam_tok' has no attribute {name!r}")
    return getattr(import_module(f"beam_tok.{_HOMES[name]}"), name)
