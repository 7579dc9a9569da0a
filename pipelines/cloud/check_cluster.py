"""Runs a small job on your cluster, and checks that its files equal those of the same job on this machine.

    python pipelines/cloud/check_cluster.py s3://BUCKET/check --runner=FlinkRunner --flink_master=HOST:8081

It trains in several rounds and encodes, adds a file and encodes again, and exports. It writes about a megabyte into a
new folder below the one that you name, and removes that if all is well.
"""

import json
import random
import subprocess
import sys
import tempfile
import uuid

from beam_tok import storage

# Only these of Beam's options say how to reach the bucket, so only these are given to the local job.
STORE_OPTIONS = ("--s3_", "--aws_", "--hdfs_", "--azure_", "--blob_", "--no_auth", "--impersonate_service_account")
SYLLABLES = "กา ขี้ น้ำ เรือ แมว 가 나 학 교 에 an be co re th ing".split()  # noqa: SIM905


def made_up_text(seed: int) -> bytes:
    rng = random.Random(seed)
    lines = (" ".join("".join(rng.choices(SYLLABLES, k=rng.randint(1, 6))) for _ in range(8)) for _ in range(600))
    return "".join(json.dumps({"text": line}) + "\n" for line in lines).encode()


def run(options: list[str], *args: str) -> dict:
    """Run a command to its end, and return its summary."""
    result = subprocess.run([sys.executable, "-m", "beam_tok", *args, "--json", *options], stdout=subprocess.PIPE)
    if result.returncode or (summary := json.loads(result.stdout.splitlines()[-1]))["status"] != "ok":
        sys.exit(f"FAILED: beam-tok {args[0]} did not finish")
    return summary


def results_in(folder: str) -> dict[str, str]:
    """A checksum of each file, but for the ledger's, which name temp files.

    The dataset's `_SUCCESS` names its run, so only its presence is compared.
    """
    files = storage.walk(folder, lambda subfolder: not storage.name_of(subfolder).startswith(("_tmp", "_shards")))
    return {
        file.path[len(folder) + 1 :]: "" if file.path.endswith("/tokens/_SUCCESS") else storage.checksum_of(file.path)
        for file in files
    }


def main(bucket: str, *options: str) -> None:
    pairs = zip(("", *options), options, strict=False)
    local_options = [
        own
        for before, own in pairs
        if own.startswith(STORE_OPTIONS) or (before.startswith(STORE_OPTIONS) and not own.startswith("-"))
    ]
    if local_options:
        from beam_tok import make_pipeline

        make_pipeline(local_options)  # Making a pipeline gives this process's file systems their options.
    folder = f"{storage.canonical(bucket)}/beam-tok-check-{uuid.uuid4().hex[:8]}"
    print(f"working in {folder}", flush=True)
    with tempfile.TemporaryDirectory() as temp:
        here, there = storage.canonical(temp), f"{folder}/out"
        for step, new_files in (("train and encode", range(3)), ("encode again", [3]), ("export", [])):
            for number in new_files:
                storage.write(f"{folder}/in/{number}.jsonl", made_up_text(number))
            for output, own_options in ((here, local_options), (there, list(options))):
                if new_files:
                    summary = run(
                        own_options, "run", f"{folder}/in", "-o", output, "--eos", "--merges=300", "--max-memory=300K"
                    )
                    if len(summary["plan"]["new"]) != len(new_files):
                        sys.exit(f"FAILED: {step} did not encode just the new files")
                else:
                    run(
                        own_options,
                        "export",
                        f"{output}/tokens",
                        "-o",
                        f"{output}/export",
                        "--to=megatron",
                        "--shuffle=1",
                        "--validation=0.1",
                    )
            wanted, found = results_in(here), results_in(there)
            if differing := sorted({name for name, _ in wanted.items() ^ found.items()}):
                sys.exit(f"FAILED: after {step}, these files differ from the local ones: {', '.join(differing)}")
            print(f"ok: {step}; {len(found)} files are equal", flush=True)
    storage.remove(file.path for file in storage.walk(folder))


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
