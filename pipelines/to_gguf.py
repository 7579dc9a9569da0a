"""Write a tokenizer that was trained with --byte-level as a GGUF file with no weights, for llama.cpp.

python pipelines/to_gguf.py TOKENIZER vocab.gguf
llama-tokenize --model vocab.gguf --prompt TEXT --ids
"""

import json
import sys
from pathlib import Path

import gguf


def to_gguf(folder: str, output: str) -> None:
    content = json.loads(Path(folder, "tokenizer.json").read_bytes())
    config = json.loads(Path(folder, "tokenizer_config.json").read_bytes())
    vocab, specials = content["model"]["vocab"], {token["content"] for token in content["added_tokens"]}
    tokens = sorted(vocab, key=vocab.get)

    writer = gguf.GGUFWriter(output, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen35")  # This is llama.cpp's name for the split that --byte-level uses.
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in specials else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges([" ".join(pair) for pair in content["model"]["merges"]])
    writer.add_bos_token_id(vocab[config["bos_token"]])
    writer.add_eos_token_id(vocab[config["eos_token"]])
    writer.add_add_bos_token(False)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


if __name__ == "__main__":
    to_gguf(*sys.argv[1:])
