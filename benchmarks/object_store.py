"""Requests, CPU and time on an S3 server, such as MinIO on loopback. The folder is left for you to remove.

AWS_ENDPOINT_URL=... python benchmarks/object_store.py s3://BUCKET/EMPTY-FOLDER
"""

import json
import subprocess
import sys
import time

from harness import BEAM_TOK, OUTPUT, WORK, measure, row, table, texts_in, unpacked

from beam_tok import storage

COUNTING_REQUESTS = """
import atexit, botocore.httpsession as http, itertools, time
from beam_tok.cli.main import main
requests, send = itertools.count(), http.URLLib3Session.send
http.URLLib3Session.send = lambda *args: (next(requests), send(*args))[1]
atexit.register(lambda: print([next(requests), time.process_time()], flush=True))
main()
"""
SHARDS = 10_000


def cost_of(*args: object) -> tuple[int, float, float]:
    """A command's requests, CPU seconds and seconds."""
    started = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", COUNTING_REQUESTS, *map(str, args)])
    requests, cpu = json.loads(printed.splitlines()[-1])
    return requests, cpu, time.perf_counter() - started


def main(folder: str) -> None:
    corpus, tokenizer = unpacked("th"), WORK / "ours"
    measure([*BEAM_TOK, "train", corpus, "-o", tokenizer], tokenizer)
    texts = [text for path in sorted(corpus.iterdir())[:2] for text in texts_in(path)]
    storage.map_requests(
        lambda n: storage.write(f"{folder}/tiny/{n}.txt", texts[n][:500].encode()), range(SHARDS), near=folder
    )
    encode = ["encode", f"{folder}/tiny", "-t", tokenizer, "-o", f"{folder}/tiny-tokens"]
    table("job", "requests", "CPU", "time")
    requests, cpu, seconds = cost_of(*encode)
    row(
        f"each of {SHARDS:,} new shards",
        f"{requests / SHARDS:.2f}",
        f"{1e3 * cpu / SHARDS:.1f} ms",
        f"{1e3 * seconds / SHARDS:.1f} ms",
    )
    requests, cpu, seconds = cost_of(*encode)
    row("nothing to do over those", requests, f"{cpu:.1f} s", f"{seconds:.1f} s")

    large = WORK / "large.jsonl"
    large.write_bytes(b"".join(path.read_bytes() for path in sorted(corpus.iterdir())))
    storage.write(f"{folder}/large.jsonl", large.read_bytes())
    local, remote = (
        min(measure([*BEAM_TOK, "encode", path, "-t", tokenizer, "-o", OUTPUT], OUTPUT) for _ in range(3))
        for path in (large, f"{folder}/large.jsonl")
    )
    print(f"\nThe corpus as one object encodes at {local.seconds / remote.seconds:.2f} of the local speed.")


if __name__ == "__main__":
    main(sys.argv[1])
