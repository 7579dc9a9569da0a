"""The summary and the warnings that a command prints at its end. They are built from the files that it stored."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from beam_tok.cli import outcome
from beam_tok.cli.terminal import note, say

_MOST_EXAMPLES = 3  # A warning names at most this many examples.
_MOST_SCRIPTS = 5


def show(results: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        outcome.print_json(results)
    for line in () if as_json else lines(results):
        say(line)
    for line in warnings(results):
        note(line)


def lines(results: dict[str, Any]) -> Iterator[str]:
    for name, section in _SECTIONS.items():
        if name in results:
            yield from section(results[name])


def warnings(results: dict[str, Any]) -> Iterator[str]:
    if lookalikes := results.get("plan", {}).get("lookalikes"):
        yield (
            f"warning: {len(lookalikes):,} new files may be edited copies of shards whose rows stay, "
            f"such as {lookalikes[0]}; if they are, --prune removes the rows of all files not among the inputs"
        )
    if old := (results.get("dataset") or results.get("verified") or {}).get("version_1_shards"):
        yield (
            f"warning: {old:,} shards have the Parquet encoding of beam_tok 0.1, which Spark and DuckDB 1.4 cannot "
            "read; beam-tok verify --repair rewrites them"
        )
    if export := results.get("export"):
        if export["bos"] is None and export["eos"] is None:
            yield "warning: Megatron joins documents, and these have nothing between them; encode with --eos"
        yield from (
            f"warning: the {name} split is too small to fill any file"
            for name, split in export["splits"].items()
            if not split["files"]
        )
    if "dataset" not in results:
        return
    if copies := results["dataset"]["identical_shards"]:
        yield (
            f"warning: {sum(map(len, copies)) - len(copies):,} shards repeat another byte for byte, so their rows "
            f"are doubled, such as {copies[0][0]} and {copies[0][1]}; leave the copies out and pass --prune"
        )
    if (drift := results["dataset"]["drift"])["breached"]:
        shards = ", ".join(
            f"{shard['source']} ({shard['rate']:.2%})" for shard in drift["worst_shards"][:_MOST_EXAMPLES]
        )
        pieces = ", ".join(f"{piece!r} x{count:,}" for piece, count in list(drift["unknown_characters"].items())[:10])
        yield (
            f"drift: {drift['rate']:.3%} of the newest shards' characters are unknown, more than --max-unk-rate "
            f"{drift['limit']:g} allows; the data is written. Worst shards: {shards}. Commonest unknown: {pieces}"
        )


def _training_lines(training: dict[str, Any]) -> Iterator[str]:
    corpus, vocabulary, options = training["corpus"], training["vocabulary"], training["options"]
    parts = {
        "base": "of the base",
        "special": "special",
        "bytes": "bytes",
        "characters": "characters",
        "cluster_merges": "for clusters",
        "merges": "merges",
        "phrases": "phrases",
        "words": "words",
    }
    expected = "words" if vocabulary["words"] else "cluster_merges"
    division = " + ".join(
        f"{vocabulary[key]:,} {name}" for key, name in parts.items() if vocabulary[key] or key == expected
    )
    characters = f"{corpus['characters']:,} characters{' after weighting' * corpus['weighted']}"
    yield _line("trained on", _records_counted(corpus, characters))
    yield from _specials_lines(corpus)
    yield from _shares_lines(training)
    yield _line("vocabulary", f"{vocabulary['size']:,} = {division}")
    if vocabulary["short_by"]:
        what = "word" if vocabulary["words"] else "pair"
        times = "at all" if options["min_frequency"] == 1 else f"{options['min_frequency']} times"
        scope = f" in {' or '.join(options['scripts'])} (ASCII does not count)" if options["scripts"] else ""
        cause = f"too little text{scope}, as no further {what} occurs {times}"
        sampled = training["rounds"] and not training["rounds"][-1]["exact"]
        yield _line("", f"{vocabulary['short_by']:,} fewer than asked: {'the sample ran out' if sampled else cause}")
    if any(not own["exact"] for own in training["rounds"]):
        yield _line("merges", _how_chosen(training["rounds"]))
    if "extension" in training:
        yield from _extension_lines(training["extension"], has_phrases=bool(options["phrases"]))
    yield _line("tokenizer", training["path"])


def _extension_lines(extension: dict[str, Any], *, has_phrases: bool) -> Iterator[str]:
    if extension["split_changed"] and has_phrases:
        yield _line("split", "changed, so that tokens can span words; llama.cpp cannot load this tokenizer")
    elif extension["split_changed"]:
        yield _line("split", "changed, so that marks stay with their letters; llama.cpp needs --keep-split")
    if records := (comparison := extension["comparison"])["records"]:
        changed = comparison["records_changed"] / records
        yield _line("effect", f"the ids of {changed:.1%} of {records:,} sampled training records have changed")
        for own in comparison["scripts"][:_MOST_SCRIPTS]:
            yield _line("", f"{own['script']}: from {own['before']:.2f} to {own['after']:.2f} characters per token")


def _counts_lines(index: dict[str, Any]) -> Iterator[str]:
    yield _line("counted", _records_counted(index["corpus"], f"{index['words']:,} distinct words"))
    yield from _specials_lines(index["corpus"])
    yield from _shares_lines(index)
    yield _line("counts", index["path"])


def _plan_lines(plan: dict[str, Any]) -> Iterator[str]:
    if plan["dry_run"]:
        for label, name in (("would add", "new"), ("would redo", "changed"), ("would prune", "pruned")):
            yield from (_line(label, source) for source in plan[name])
        yield from (_line("known as", f"{move['from']} is now {move['to']}") for move in plan["moved"])
    numbers = {name: len(plan[name]) for name in ("new", "changed")} | {
        "done already": plan["unchanged"],
        "known again after a move or copy": len(plan["moved"]),
        "pruned": len(plan["pruned"]),
        "kept though no longer among the inputs": plan["kept"],
    }
    listed = ", ".join(f"{number:,} {name}" for name, number in numbers.items() if number)
    yield _line("shards", listed + ("" if plan["new"] or plan["changed"] else "; nothing to encode"))


def _dataset_lines(manifest: dict[str, Any]) -> Iterator[str]:
    totals, written, folder = manifest["totals"], manifest["last_run"]["written"], manifest["path"]
    tokens, characters = max(totals["tokens"], 1), max(totals["characters"], 1)
    for label, counts in {"encoded": written, "in all": totals}.items():
        if counts["shards"] and (label == "encoded" or written != totals):
            yield _line(label, f"{counts['records']:,} records, {counts['tokens']:,} tokens")
    yield _line("", f"{totals['characters'] / tokens:.2f} characters per token")
    yield _line("", f"<UNK> rate {totals['unk'] / tokens:.4%} ({totals['unk']:,} tokens)")
    if totals["fallback"]:
        yield _line("", f"{totals['fallback']:,} characters ({totals['fallback'] / characters:.4%}) spelled in bytes")
    yield from _specials_lines(totals)
    if totals["rejects"]:
        yield _line("rejected", f"{totals['rejects']:,} records, kept in {folder}/_rejected")
    yield _line("dataset", folder)


def _specials_lines(totals: dict[str, int]) -> Iterator[str]:
    if totals["with_specials"]:
        yield _line("", f"{totals['with_specials']:,} records spell a special token, which stays text; see --specials")


def _shares_lines(counted: dict[str, Any]) -> Iterator[str]:
    for number, (name, share) in enumerate(counted.get("shares", {}).items()):
        yield _line("" if number else "shares", f"{share:.1%} {name}")


def _export_lines(export: dict[str, Any]) -> Iterator[str]:
    for name, split in export["splits"].items():
        yield _line(
            name, f"{split['documents']:,} documents, {split['tokens']:,} tokens, {len(split['files']):,} files"
        )
        if "rows" in split:
            yield _line(
                "",
                f"{split['rows']:,} rows of {export['options']['length']:,}; {split['left_over']:,} tokens left over",
            )
    if export["empty_documents"]:
        yield _line("skipped", f"{export['empty_documents']:,} documents that have no tokens")
    yield _line("export", f"{export['path']}, with ids as {export['id_type']}")


def _skipped_lines(paths: list[str]) -> Iterator[str]:
    if paths:
        yield _line("skipped", f"{len(paths):,} files that are no part of a corpus, such as {paths[0]}")


def _repairs_lines(repairs: dict[str, Any]) -> Iterator[str]:
    numbers = {
        "markers rebuilt": repairs["markers_rebuilt"],
        "shards rewritten": repairs["shards_rewritten"],
        "damaged parts moved to _damaged/": len(repairs["parts_set_aside"]),
    }
    yield _line("repaired", ", ".join(f"{number:,} {name}" for name, number in numbers.items() if number) or "nothing")


def _verified_lines(verified: dict[str, Any]) -> Iterator[str]:
    yield _line("sound", f"{verified['shards']:,} shards, {verified['records']:,} records")
    yield _line("problems", f"{len(verified['problems']):,}")
    if not verified["has_success"]:
        yield _line("", "there is no _SUCCESS; the next encode that finishes will write it")
    yield _line("dataset", verified["path"])


def _records_counted(corpus: dict[str, int], size: str) -> str:
    sampled = f"{corpus['records'] - corpus['left_out']:,} of " if corpus["left_out"] else ""
    rejects = f"; {corpus['rejects']:,} records rejected" if corpus["rejects"] else ""
    return f"{sampled}{corpus['records']:,} records, {size}{rejects}"


def _how_chosen(rounds: list[dict[str, Any]]) -> str:
    spans, done = [], 0
    for own in rounds:
        if own["merges"]:
            spans.append(f"{done + 1:,}-{done + own['merges']:,} on {'exact counts' if own['exact'] else 'a sample'}")
            done += own["merges"]
    advice = "" if rounds[-1]["exact"] else "; the table never fitted, so raise --max-memory for an exact tail"
    return ", ".join(spans) + advice


def _line(label: str, text: str) -> str:
    return f"{label:<12}{text}"


_SECTIONS: dict[str, Callable[[Any], Iterable[str]]] = {
    "skipped": _skipped_lines,
    "repairs": _repairs_lines,
    "verified": _verified_lines,
    "counts": _counts_lines,
    "training": _training_lines,
    "would_train": lambda tokenizer: [_line("would train", tokenizer["path"])],
    "reused_tokenizer": lambda tokenizer: [_line("tokenizer", f"{tokenizer['path']}, reused from an earlier run")],
    "engine": lambda engine: [_line("engine", engine)],
    "plan": _plan_lines,
    "dataset": _dataset_lines,
    "export": _export_lines,
    "report": lambda report: [_line("report", report["path"])],
    "seconds": lambda seconds: [_line("time", f"{seconds:.1f} s")],
}
