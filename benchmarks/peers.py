"""Each peer's way of doing one job, files to files. Runs in the peers' own environment.

usage: peers.py JOB INPUT_FOLDER OUTPUT [MODEL]
"""

import json
import pickle
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

VOCAB_SIZE = 32_000
# The split of Qwen3.5, which keeps marks with their letters and which both encoders have a fast path for.
SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def train_gigabpe(files: list[str], output: str, split: str) -> None:
    import gigabpe

    gigabpe.train_tokenizer(files, VOCAB_SIZE, output, pretokenizer=split, min_frequency=2)


def train_gigatoken(files: list[str], output: str) -> None:
    import gigatoken

    Path(output).write_bytes(pickle.dumps(gigatoken.train_bpe(gigatoken.TextFileSource(files), VOCAB_SIZE, [])))


def train_sentencepiece(files: list[str], output: str) -> None:
    import sentencepiece

    settings: dict[str, Any] = {
        "vocab_size": VOCAB_SIZE,
        "model_type": "bpe",
        "max_sentence_length": 1 << 16,
        "byte_fallback": True,
        "minloglevel": 2,
    }
    sentencepiece.SentencePieceTrainer.train(input=files, model_prefix=output, **settings)


def train_tokenizers(files: list[str], output: str) -> None:
    """Needs the 0.23 line, the last with a trainer. This also makes the encoding peers' model."""
    from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.NFC()
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(SPLIT), "isolated"), byte_level])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=VOCAB_SIZE, initial_alphabet=byte_level.alphabet(), show_progress=False)
    tokenizer.train(files, trainer)
    tokenizer.save(output)


def count_sentencepiece(_files: list[str], model: str, texts: str) -> None:
    import sentencepiece

    processor = sentencepiece.SentencePieceProcessor(f"{model}.model")
    print(sum(map(len, processor.encode(json.loads(Path(texts).read_text())))))


def count_tokenizers(_files: list[str], model: str, texts: str) -> None:
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(model)
    print(sum(len(row.ids) for row in tokenizer.compile().encode_batch(json.loads(Path(texts).read_text()))))


def encode_gigatoken(files: list[str], output: str, model: str) -> None:
    import awkward
    import gigatoken

    tokenizer = gigatoken.Tokenizer(model)

    def encode(texts: Any) -> tuple[Any, Any]:
        strings = awkward.Array(awkward.from_arrow(texts).layout.to_ListOffsetArray64())
        layout = tokenizer.encode_batch(strings).layout
        return layout.offsets.data, layout.content.data

    _encode_files(files, output, encode)


def encode_tokenizers(files: list[str], output: str, model: str) -> None:
    import numpy as np
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(model)
    tokenizer = tokenizer.compile()

    def encode(texts: Any) -> tuple[Any, Any]:
        rows = [np.from_dlpack(row.ids_dlpack) for row in tokenizer.encode_batch(texts.to_pylist())]
        return np.cumsum([0, *map(len, rows)]), np.concatenate(rows)

    _encode_files(files, output, encode)


def encode_old_tokenizers(files: list[str], output: str, model: str) -> None:
    import numpy as np
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(model)

    def encode(texts: Any) -> tuple[Any, Any]:
        rows = [row.ids for row in tokenizer.encode_batch_fast(texts.to_pylist(), add_special_tokens=False)]
        return np.cumsum([0, *map(len, rows)]), np.fromiter(chain.from_iterable(rows), np.int32)

    _encode_files(files, output, encode)


def shuffle_datatrove(files: list[str], output: str, model: str) -> None:
    """Two tasks tokenize, and a last one merges their documents in a shuffled order."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer, DocumentTokenizerMerger

    tokenize = DocumentTokenizer(
        f"{output}/parts", model, eos_token="<|endoftext|>", shuffle_documents=False, batch_size=1000
    )
    reader = JsonlReader(str(Path(files[0]).parent))
    LocalPipelineExecutor([reader, tokenize], tasks=2, workers=2, logging_dir=f"{output}/log-1").run()
    merge = DocumentTokenizerMerger(f"{output}/parts", f"{output}/merged", "train", seed=1)
    LocalPipelineExecutor([merge], logging_dir=f"{output}/log-2").run()


def _encode_files(files: list[str], output: str, encode: Callable[[Any], tuple[Any, Any]]) -> None:
    """Two files at a time, so that reading and writing keep both cores busy too."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.json
    import pyarrow.parquet as pq

    def encode_file(path: str) -> None:
        table = pyarrow.json.read_json(path, pyarrow.json.ReadOptions(use_threads=False, block_size=1 << 26))
        offsets, ids = encode(table["text"].combine_chunks())
        token_ids = pa.ListArray.from_arrays(offsets.astype(np.int32), ids.view(np.int32))
        pq.write_table(
            pa.table({"id": table["id"], "token_ids": token_ids, "token_count": np.diff(offsets)}),
            f"{output}/{Path(path).stem}.parquet",
            compression="zstd",
            use_dictionary=["token_ids.list.element"],
            write_statistics=False,
            write_page_checksum=True,
            write_batch_size=1 << 17,
            data_page_size=500_000,
        )

    Path(output).mkdir()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(encode_file, files))


if __name__ == "__main__":
    job, folder, *rest = sys.argv[1:]
    globals()[job](sorted(map(str, Path(folder).iterdir())), *rest)
