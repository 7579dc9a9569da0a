"""Give a `transformers` model the tokens that `beam-tok train --base` added to its tokenizer.

python pipelines/resize_embeddings.py MODEL TOKENIZER OUTPUT

Each new token's embedding starts at the mean of the embeddings of the old tokens that spelled it.
"""

import json
import shutil
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM


def resize(model_name: str, tokenizer_folder: str, output: str) -> None:
    training = json.loads(Path(tokenizer_folder, "training.json").read_bytes())
    model = AutoModelForCausalLM.from_pretrained(model_name)
    # Some models, such as Qwen, have spare rows beyond their vocabulary. The table must not shrink.
    size = max(training["vocabulary"]["size"], model.get_input_embeddings().num_embeddings)
    model.resize_token_embeddings(size, mean_resizing=False)
    with torch.no_grad():
        for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
            for token in training["extension"]["tokens"]:
                layer.weight[token["id"]] = layer.weight[token["base_ids"]].float().mean(0)
    model.save_pretrained(output)
    shutil.copytree(tokenizer_folder, output, dirs_exist_ok=True)


if __name__ == "__main__":
    resize(*sys.argv[1:])
