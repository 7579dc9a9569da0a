"""The public PTransforms, one to a file."""
