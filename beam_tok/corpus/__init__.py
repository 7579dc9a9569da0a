"""Finds the input files and reads their records as Arrow batches."""
