"""Runs the BPE tokenizers of Llama, Qwen, GPT and their kin on our own engine."""
