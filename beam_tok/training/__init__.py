"""Turns a table of counted words into a tokenizer. Nothing here imports Beam."""
