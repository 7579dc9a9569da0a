"""model.json: the format of those models that no other library would reproduce."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from beam_tok.errors import BeamTokError
from beam_tok.options import ANALYSERS, analyser_name
from beam_tok.text.analysers import Analyser
from beam_tok.tokenizer.bpe.model import Model

FORMAT_VERSION = 1  # of training.json too


def model_json(model: Model) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "normalize": model.normalize,
        "pattern": model.pattern,
        "analysers": list(map(analyser_name, model.analysers)),
        "specials": model.specials,
        "byte_fallback": model.byte_fallback,
        "alphabet": model.alphabet,
        "merges": model.merges.tolist(),
        "passing": sorted(model.passing),
        "words": model.words,
    }


def parse_model(content: dict[str, Any], own_analysers: Iterable[Analyser]) -> Model:
    available = {analyser_name(analyser): analyser for analyser in (*ANALYSERS, *own_analysers)}
    if missing := [name for name in content["analysers"] if name not in available]:
        raise BeamTokError(
            f"this model encodes with the analyser {missing[0]}: give it to Tokenizer.load as `analysers`"
        )
    model = Model(
        specials=tuple(content["specials"]),
        byte_fallback=bool(content["byte_fallback"]),
        alphabet=content["alphabet"],
        merges=np.array(content["merges"], np.int32).reshape(len(content["merges"]), 2),
        normalize=content["normalize"],
        pattern=content["pattern"],
        passing=frozenset(content["passing"]),
        words=tuple(content["words"]),
        analysers=tuple(available[name] for name in content["analysers"]),
    )
    model.check()
    return model
