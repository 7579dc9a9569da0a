"""The steps that count words and train."""

from typing import Any

import beam_tok
from beam_tok.cli.flags import chosen, flag_for
from beam_tok.cli.job import Given, Job
from beam_tok.dataset import counts, ledger
from beam_tok.errors import BeamTokError
from beam_tok.options import CountOptions, TrainOptions
from beam_tok.tokenizer.folder import TRAINING_FILE
from beam_tok.tokenizer.tokenizer import Tokenizer


def add_counting(job: Job) -> None:
    if job.output in job.counts:
        raise BeamTokError(f"{job.output} is both an input and the output: choose another folder")
    write = beam_tok.WriteCounts(job.output, overwrite=job.given["overwrite"])
    _ = _read(job) | beam_tok.CountWords(**chosen(CountOptions, job.given)) | write
    job.staging.append(write.staging)
    job.results["counts"] = lambda: _picked(counts.read_index(job.output), "corpus", "words") | {"path": job.output}


def add_training(job: Job, folder: str) -> Any:
    step = beam_tok.TrainBpe(folder, overwrite=job.given["overwrite"], **chosen(TrainOptions, job.given))
    trained = _read(job) | step
    job.phases.append(("merges", "merging", step.options.merges or step.options.most_tokens))

    def result() -> dict[str, Any]:
        record = ledger.read_json(f"{folder}/{TRAINING_FILE}")
        return _picked(record, "fingerprint", "options", "corpus", "vocabulary", "rounds") | {"path": folder}

    job.results["training"] = result
    return trained


def reuse_tokenizer(job: Job, folder: str) -> Tokenizer:
    """The tokenizer of an earlier run, unless this one asks for other training."""
    tokenizer, given = Tokenizer.load(folder), chosen(TrainOptions, job.given)
    wanted, stored = TrainOptions(**given).recorded, (tokenizer.training or {}).get("options", {})
    if differing := [name for name in given if wanted[name] != stored.get(name)]:
        raise BeamTokError(
            f"{folder} was trained with another {', '.join(map(flag_for, differing))}: match that, choose another "
            "folder, or pass --overwrite to train and encode afresh"
        )
    job.results["reused_tokenizer"] = lambda: {"path": folder, "fingerprint": tokenizer.fingerprint}
    return tokenizer


def _read(job: Job) -> tuple[Any, ...]:
    size = job.corpus_size()
    inputs = [job.pipeline | f"ReadCounts{n}" >> beam_tok.ReadCounts(folder) for n, folder in enumerate(job.counts)]
    if job.corpora:
        field = job.given["weight_field"]
        reading: Given = job.reading | {"keep_columns": () if field in (None, "source") else (field,)}
        read = beam_tok.ReadCorpus(job.corpora, **reading)
        read.digest = False
        inputs.append(job.pipeline | "ReadToCount" >> read)
        job.phases.append(("bytes", "counting", size))
    return tuple(inputs)


def _picked(content: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: content[name] for name in names}
