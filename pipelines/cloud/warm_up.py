"""Compiles the kernels that workers use, by running small jobs of each kind. The Dockerfile runs this."""

import tempfile
from pathlib import Path

from check_cluster import made_up_text, run

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "in").mkdir()
    Path(folder, "in/a.jsonl").write_bytes(made_up_text(0) + made_up_text(1) + made_up_text(2))
    Path(folder, "in/b.txt").write_bytes("\u1100\u1161 <EOS> ๆ\r\n".encode())
    # With so little memory the table is sampled and cut, as a large corpus's is in its later rounds.
    job = ["run", f"{folder}/in", "--eos", "--specials=parse", "--max-memory=300K"]
    run([], *job, "-o", f"{folder}/a", "--merges=300")
    run([], *job, "-o", f"{folder}/b", "--byte-level", "--vocab-size=600", "--phrases=0.2")
    run([], *job, "-o", f"{folder}/c", f"--base={folder}/b/tokenizer", "--add=50")
    run([], "export", f"{folder}/a/tokens", "-o", f"{folder}/d", "--to=packed", "--length=64", "--shuffle=1")
