"""The input formats, one to a file."""
