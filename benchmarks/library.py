"""Times `Tokenizer` beside `tokenizers` 1.x on Llama 3's file, and the transforms beside a bare `beam.Map`.

python benchmarks/library.py [LANGUAGE...]
"""

import json
import subprocess
import sys
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import apache_beam as beam
import regex
from harness import CORPORA, PRETRAINED, WORK, best_of, row, table, texts_in
from side_by_side import COPIES, PYTHON, both_models, install_peers

from beam_tok import Encode, ReadCorpus, Tokenizer, TrainBpe, WriteTokens, make_pipeline, segment
from beam_tok.tokenizer.pretrained import model

SHORT = 60  # characters
RUNS = 3
ELEMENTS: list[str] = []


def peer_library() -> Any:
    """The peers' environment was made from this Python, so its packages load here."""
    where = "import site; print(site.getsitepackages()[0])"
    sys.path.insert(0, subprocess.check_output([PYTHON, "-c", where], text=True).strip())
    import tokenizers

    del sys.path[0]
    return tokenizers.Tokenizer


def on_new_text(work: Callable[[list[str]], object], texts: list[str]) -> float:
    """Each run gets text that it has not met, as both sides cache words."""
    shares = iter([texts[run::RUNS] for run in range(RUNS)])
    return best_of(RUNS, lambda: work(next(shares)))


def time_first_batch(load: Callable[[], Any], texts: list[str]) -> float:
    """With the ids as lists, on a tokenizer that has cached nothing."""
    fresh = [load() for _ in range(RUNS)]
    return best_of(RUNS, lambda: [getattr(ids, "ids", ids) for ids in fresh.pop().encode_batch(texts)])


def time_calls(
    load: Callable[[], Any], ids_of: Callable[[Any], Any], texts: list[str], shorts: list[str]
) -> dict[str, float]:

    def load_afresh() -> Any:
        model._entries.clear()
        return load()

    tokenizer = load()
    seconds = {
        "`encode`, short": on_new_text(lambda some: [ids_of(tokenizer.encode(text)) for text in some], shorts),
        "`encode_batch`": on_new_text(lambda some: list(map(ids_of, tokenizer.encode_batch(some))), texts),
    }
    short_ids, record_ids = (list(map(ids_of, tokenizer.encode_batch(some))) for some in (shorts, texts[::RUNS]))
    return seconds | {
        "`decode`, short": best_of(RUNS, lambda: list(map(tokenizer.decode, short_ids))),
        "`decode`, records": best_of(RUNS, lambda: list(map(tokenizer.decode, record_ids))),
        "`load`": best_of(RUNS, load_afresh),
    }


def compare_calls(language: str, texts: list[str], shorts: list[str]) -> dict[str, float]:
    """How many times faster we are. `tokenizers` has nothing like `segment`, so there the rival is `regex`."""
    library, path = peer_library(), PRETRAINED / "llama3/tokenizer.json"
    ours = time_calls(lambda: Tokenizer.load(path), lambda ids: ids, texts, shorts)
    theirs = time_calls(lambda: library.from_file(str(path)).compile(), attrgetter("ids"), texts, shorts)
    graphemes = regex.compile(r"\X").finditer
    for name, some in {"`segment`, short": shorts, "`segment`, records": texts[:200]}.items():
        ours[name] = on_new_text(lambda share: [segment(text, "grapheme") for text in share], some)
        theirs[name] = on_new_text(lambda share: [[(m[0], *m.span()) for m in graphemes(t)] for t in share], some)
    return {name: theirs[name] / ours[name] for name in ours}


def compare_transforms(name: str, texts: list[str]) -> None:
    """The allowance is a bare Map over the same elements, plus the same job on the same text from a file."""
    tokenizer, corpus = Tokenizer.load(WORK / "ours"), WORK / "elements.jsonl"
    corpus.write_text("".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts), "utf-8")
    ELEMENTS[:] = texts

    def seconds(source: Callable[[], beam.PTransform], step: Callable[[], beam.PTransform]) -> float:
        def run() -> None:
            with make_pipeline() as pipeline:
                _ = pipeline | source() | step()

        return best_of(RUNS, run)

    def own() -> beam.PTransform:
        return beam.Create(range(8)) | beam.FlatMap(elements_of).with_output_types(str)

    bare, ratios = seconds(own, lambda: beam.Map(len)), []
    for step in (lambda: Encode(tokenizer), TrainBpe):
        ratios.append(f"{seconds(own, step) / (bare + seconds(lambda: ReadCorpus(corpus), step)):.2f}")

    def job(before: bool, after: bool) -> float:
        def run() -> None:
            with make_pipeline() as pipeline:
                rows = pipeline | ReadCorpus(corpus)
                rows = (rows | "Before" >> beam.Filter(lambda row: row.text) if before else rows) | Encode(tokenizer)
                rows = rows | "After" >> beam.Filter(lambda row: row.token_count) if after else rows
                _ = rows | WriteTokens(WORK / "filtered", overwrite=True)

        return best_of(RUNS, run)

    allowance = (
        job(False, False)
        + seconds(own, lambda: beam.Filter(len))
        - seconds(lambda: beam.Create([""]), lambda: beam.Filter(len))
    )
    ratios += [f"{job(*places) / allowance:.2f}" for places in ((True, False), (False, True))]
    row(f"{name}: {len(texts):,}", *ratios)


def elements_of(share: int) -> list[str]:
    return sys.modules["__main__"].ELEMENTS[share::8]  # named outright, Beam would pickle them into the graph


def main(languages: list[str]) -> None:
    install_peers()
    speed_ups = {}
    table("elements", "`Encode`", "`TrainBpe`", "a `Filter` before `Encode`", "a `Filter` after it")
    for language in languages:
        texts = texts_in(CORPORA / language / "part-01.jsonl.zst")
        shorts = [text[at : at + SHORT] for text in texts for at in range(0, len(text), SHORT)]
        both_models(language)
        speed_ups[language] = compare_calls(language, texts, shorts[:60_000])
        compare_transforms(f"{language} records", texts)
        compare_transforms(f"{language} short", shorts)
    table("call", *languages)
    for name in speed_ups[languages[0]]:
        row(name, *(f"{speed_ups[language][name]:.1f}x" for language in languages))


if __name__ == "__main__":
    main(sys.argv[1:] or list(COPIES))
