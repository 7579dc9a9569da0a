"""Continues BPE from an existing tokenizer, called the *base*, so that the base's tokens all keep their ids."""
