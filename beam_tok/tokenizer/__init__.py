"""The public `Tokenizer`, the kinds of model that it can hold, and their files."""
