"""From a dataset to padded batches for training, with `datasets` and `transformers`.

python pipelines/padded_batches.py out/tokenizer out/tokens
"""

import sys
from collections.abc import Iterator
from typing import Any

from datasets import load_dataset
from transformers import AutoTokenizer


def padded_batches(tokenizer_folder: str, dataset_folder: str, size: int = 8) -> Iterator[Any]:
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_folder)
    dataset = load_dataset("parquet", data_files=f"{dataset_folder}/*.parquet", split="train")
    for rows in dataset.iter(size):
        # Leave this line out if the dataset was encoded with --eos, because its rows then end in that id already.
        ended = [[*ids, tokenizer.eos_token_id] for ids in rows["token_ids"]]
        yield tokenizer.pad({"input_ids": ended}, return_tensors="np")


if __name__ == "__main__":
    for batch in padded_batches(sys.argv[1], sys.argv[2]):
        print(batch["input_ids"].shape)
