"""Lays the measurements out as one HTML page that needs no script and no network."""

import json
import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np

from beam_tok import __version__, storage
from beam_tok.dataset.ledger import key_for
from beam_tok.errors import BeamTokError
from beam_tok.report.curve import plot, training_curve
from beam_tok.report.figures import figures_of
from beam_tok.report.inspection import SCRIPTS, Inspection
from beam_tok.report.measuring import Measurements
from beam_tok.report.usage import Usage, totals
from beam_tok.report.vocabulary import describe_vocabularies, reserved_tokens
from beam_tok.text.texts import Texts
from beam_tok.tokenizer.tokenizer import Tokenizer

_MARK = b'<meta name="generator" content="beam_tok'
_NO_SAMPLES = b'<meta name="samples" content="no">'
_MOST_ROWS = 40
_MOST_SAMPLES = 6  # So many samples are shown beside the one of each input.


@dataclass(frozen=True, kw_only=True)
class Request:
    path: str
    names: list[str]  # These are the names to show for the tokenizers.
    scope: str = ""  # This says which records were measured, such as "all the input".
    share: float = 1  # This share of the records is inspected token by token.
    samples: bool = True
    specials: str = "text"
    dataset_version: str = ""

    def is_up_to_date(self, manifest: dict[str, Any]) -> bool:
        """Whether the page is there, describes the dataset as it is now, and shows no records that it should not."""
        head = (storage.read(self.path) or b"")[:1000]
        return version_of(manifest).encode() in head and (self.samples or _NO_SAMPLES in head)

    def check_target(self) -> None:
        if os.path.isdir(self.path):
            raise BeamTokError(f"{self.path} is a folder: name the page itself, such as report.html")
        if storage.describe(self.path):
            with storage.open_to_read(self.path) as file:
                if _MARK not in file.read(1000):
                    raise BeamTokError(f"{self.path} is there already and is not a report: move it away first")


def version_of(manifest: dict[str, Any]) -> str:
    """A hash that changes whenever a dataset's rows do."""
    return key_for(" ".join(name for shard in manifest["shards"] for name in shard["files"]))


def render(request: Request, tokenizers: list[Tokenizer], measured: Measurements | None = None) -> bytes:
    described = zip(request.names, tokenizers, describe_vocabularies(tokenizers), strict=True)
    columns = [{"name": name, "size": tokenizer.vocab_size} | facts for name, tokenizer, facts in described]
    curves = {}
    for number, (column, tokenizer) in enumerate(zip(columns, tokenizers, strict=True)):
        model, training = tokenizer.model, tokenizer.training
        column["training"] = training
        column["weighted"] = bool(training and (training["corpus"].get("weighted") or training["options"]["weights"]))
        if training and "extension" in training:
            column["comparison"] = training["extension"]["comparison"]
        elif training and (joined := model.merged_ids()):
            curves[number] = training_curve(model, training, joined)
            first = len(joined) - training["vocabulary"]["merges"] - training["vocabulary"].get("phrases", 0)
            merges = zip(joined[first : first + _MOST_ROWS], training["merge_counts"][first:], strict=False)
            column["merges"] = [([_text_of(tokenizer, part) for part in parts], count) for parts, count in merges]

    content: dict[str, Any] = {"columns": columns, "curve": plot(curves) if curves else None}
    if measured and measured.usages[0].lengths.any():
        usages, inspection = measured
        for column, tokenizer, usage, counts in zip(columns, tokenizers, usages, inspection.counts, strict=True):
            column |= _usage_of(tokenizer, usage, request.samples) | {"inspected": counts.sum(0).tolist()}
        by_size = np.argsort(-inspection.counts[0, :, 0], kind="stable")
        content["scripts"] = [
            (SCRIPTS[n], inspection.counts[:, n].tolist()) for n in by_size if inspection.counts[:, n].any()
        ]
        content |= {"sources": _by_input(usages), "lengths": _lengths(usages)}
        if request.samples:
            content["samples"] = [
                (label, [_coloured(own, text, request.specials) for own in tokenizers])
                for label, text in _choose_samples(inspection, [SCRIPTS[n] for n in by_size])
            ]
    content["figures"] = json.dumps(figures_of(content), ensure_ascii=False)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("beam_tok.report", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"visible": _visible, "number": "{:,}".format, "named": _named}
    return environment.get_template("page.html").render(content, request=request, version=__version__).encode()


def _choose_samples(inspection: Inspection, scripts: list[str]) -> list[tuple[str, str]]:
    """Labels and texts: one with an unknown token, one of each input or folder of inputs, and one of each script."""
    group_of, by_group = _grouping(inspection.by_input), dict[str, tuple[int, str]]()
    for source, sample in inspection.by_input.items():
        by_group[group_of(source)] = min(sample, by_group.get(group_of(source), sample))
    of_inputs = sorted(zip(storage.strip_common_folders(list(by_group)), by_group.values(), strict=True))
    candidates = [("With unknown text", sample) for sample in inspection.samples.get("", [])[:1]]
    candidates += of_inputs[:_MOST_ROWS]
    candidates += [
        (script, s) for n in (0, 1) for script in scripts for s in inspection.samples.get(script, [])[n:][:1]
    ]
    chosen: dict[int, tuple[str, str]] = {}
    for label, (rank, text) in candidates:
        chosen.setdefault(rank, (label, text))  # A record is shown once, even if it is a sample of two kinds.
    return list(chosen.values())[: min(len(of_inputs), _MOST_ROWS) + _MOST_SAMPLES]


def _grouping(sources: Collection[str]) -> Callable[[str], str]:
    """Return what names an input's row: its own path, or its folder if there are many files."""
    is_by_folder = len(sources) > _MOST_ROWS // 2 and len(set(map(os.path.dirname, sources))) > 1
    return os.path.dirname if is_by_folder else str


def _usage_of(tokenizer: Tokenizer, usage: Usage, with_text: bool) -> dict[str, Any]:
    tokens = tokenizer.model.tokens
    reserved = reserved_tokens(tokenizer)
    unused = [index for index in np.flatnonzero(usage.uses == 0).tolist() if tokens[index] not in reserved]
    unknown = sorted(usage.unknown.items(), key=lambda item: (-item[1], item[0]))
    return {
        "totals": sum(usage.by_source.values(), totals()).tolist(),
        "unknown": [item for item in unknown if with_text or len(item[0]) == 1][: _MOST_ROWS // 2],
        "unused": len(unused),
        "unused_tokens": [_text_of(tokenizer, index) for index in unused[:: len(unused) // _MOST_ROWS + 1]],
        "measured": int(usage.lengths.sum()),
    }


def _text_of(tokenizer: Tokenizer, index: int) -> str:
    """A token as people read it. A byte-level tokenizer spells " the" as "Ġthe", and spells Thai far less legibly."""
    text = tokenizer.decode([index], keep_special=True)
    return text if text and "\ufffd" not in text else tokenizer.model.tokens[index]


def _by_input(usages: list[Usage]) -> list[tuple[str, list[list[int]]]]:
    """Totals for each file, or for each folder if there are many files. The fewest characters per token come first."""
    group_of = _grouping(usages[0].by_source)
    rows: dict[str, np.ndarray] = defaultdict(lambda: np.array([totals() for _ in usages]))
    for number, usage in enumerate(usages):
        for source, counts in usage.by_source.items():
            rows[group_of(source)][number] += counts
    named = zip(storage.strip_common_folders(list(rows)), (counts.tolist() for counts in rows.values()), strict=True)
    return sorted(named, key=lambda row: (row[1][0][1] / max(row[1][0][2], 1), row[0]))


def _lengths(usages: list[Usage]) -> list[tuple[int, int, list[int]]]:
    counts = np.array([usage.lengths for usage in usages]).T
    filled = np.flatnonzero(counts.any(1)).tolist()
    return [(1 << n >> 1, (1 << n) - 1, counts[n].tolist()) for n in range(filled[0], filled[-1] + 1)]


def _coloured(tokenizer: Tokenizer, text: str, specials: str) -> list[dict[str, Any]]:
    """Split the text into stretches to colour, each with its ids. Tokens that share a character share a stretch."""
    encoder = tokenizer.new_encoder(specials)
    encoded, starts, ends = encoder.locate(Texts.from_string(text))
    text, shown = encoded.texts.joined(), 0
    stretches: list[dict[str, Any]] = []
    for index, start, end, unknown in zip(
        encoded.ids.tolist(), starts, ends, encoder.is_unknown(encoded.ids), strict=True
    ):
        if start >= shown:
            stretches.append({"gap": text[shown:start], "text": "", "ids": [], "unknown": False})
        stretch = stretches[-1]
        stretch["text"] += text[max(start, shown) : end]
        stretch["ids"].append(index)
        stretch["unknown"] |= unknown
        shown = max(shown, end)
    return stretches


def _visible(text: str) -> str:
    """Spell out control characters, which would otherwise be invisible or would reorder the text on the page."""

    def spelled(char: str) -> str:
        if char in "\n\t":
            return "↵" if char == "\n" else "⇥"
        hidden = unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") and char != "\u200d"
        return f"\\u{ord(char):04x}" if hidden else char

    return "".join(map(spelled, text))


def _named(piece: str) -> str:
    return f"U+{ord(piece):04X} {unicodedata.name(piece, '').lower()}" if len(piece) == 1 else ""
