"""Turns a dataset into the files that a trainer reads. `steps.py` tells the method."""
