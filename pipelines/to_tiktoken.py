"""Load a tokenizer that was trained with --byte-level into tiktoken.

python pipelines/to_tiktoken.py TOKENIZER TEXT
"""

import json
import sys
from pathlib import Path

import tiktoken
from transformers.convert_slow_tokenizer import bytes_to_unicode


def to_tiktoken(folder: str) -> tiktoken.Encoding:
    content = json.loads(Path(folder, "tokenizer.json").read_bytes())
    specials = {token["content"]: token["id"] for token in content["added_tokens"]}
    byte_of = {char: byte for byte, char in bytes_to_unicode().items()}
    vocab = content["model"]["vocab"]
    ranks = {bytes(byte_of[char] for char in token): index for token, index in vocab.items() if token not in specials}
    pattern = content["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"]
    return tiktoken.Encoding(Path(folder).name, pat_str=pattern, mergeable_ranks=ranks, special_tokens=specials)


if __name__ == "__main__":
    print(to_tiktoken(sys.argv[1]).encode(sys.argv[2], allowed_special="all"))
