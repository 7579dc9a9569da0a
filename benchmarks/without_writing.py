"""Runs a Python script, or `-m MODULE`, with PyArrow's Parquet writer made to discard its rows."""

import runpy
import sys

import pyarrow.parquet as pq

if __name__ == "__main__":
    pq.ParquetWriter.write_table = lambda *_args, **_settings: None
    is_module = sys.argv[1] == "-m"
    del sys.argv[: 1 + is_module]
    (runpy.run_module if is_module else runpy.run_path)(sys.argv[0], run_name="__main__")
