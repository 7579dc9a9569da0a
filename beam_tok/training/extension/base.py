"""What training needs to know about the base tokenizer."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from beam_tok.errors import BeamTokError
from beam_tok.options import TrainOptions
from beam_tok.text.expression import Unsupported
from beam_tok.tokenizer.model import CONFIG_FILE, HF_FILE
from beam_tok.tokenizer.pretrained.byte_chars import read_bytes
from beam_tok.tokenizer.pretrained.compiling import Vocabulary, read_vocabulary
from beam_tok.tokenizer.pretrained.steps import SPACE_MARK, Steps, read_steps
from beam_tok.tokenizer.tokenizer import Tokenizer
from beam_tok.training.counting import TextRules
from beam_tok.training.extension.marks import keeping_marks, marks_of


class Base(NamedTuple):
    content: dict[str, Any]  # This is its tokenizer.json.
    config: dict[str, Any]  # This is its tokenizer_config.json.
    steps: Steps


class BaseVocabulary(NamedTuple):
    vocabulary: Vocabulary
    # These are the texts of tokens that have ids but that no merge makes, such as <s>. A new token must not repeat one.
    reserved: frozenset[str]


@lru_cache(2)
def read_base(base: Tokenizer) -> Base:
    model = base.model
    files = model.files()
    try:
        if HF_FILE not in files or model.engine_name != "beam_tok":
            raise Unsupported(f"it runs on {model.engine_name}" if HF_FILE in files else f"it has no {HF_FILE}")
        content = json.loads(files[HF_FILE])
        return Base(content, json.loads(files[CONFIG_FILE]), read_steps(content))
    except Unsupported as error:
        raise BeamTokError(f"`base` must be a plain BPE tokenizer that our own engine runs, but {error}") from None


@lru_cache(2)
def read_base_vocabulary(base: Tokenizer) -> BaseVocabulary:
    content, _, steps = read_base(base)
    vocabulary, added = read_vocabulary(content["model"], steps), [token.content for token in base.model.added_tokens]
    if steps.is_byte_level:  # An added token could be repeated either as text, or as a spelling of other bytes.
        added = [data.decode("latin-1") for token in added for data in (token.encode(), read_bytes(token)) if data]
    reserved = {*vocabulary.texts.values(), *added} - set(vocabulary.pieces.texts)
    return BaseVocabulary(vocabulary, frozenset(reserved))


def text_rules(base: Tokenizer, options: TrainOptions) -> TextRules:
    """How to turn the corpus into the words that the extended tokenizer will see."""
    content = read_base(base).content
    steps = read_steps(content if options.keep_split else keeping_marks(content, marks_of(options.scripts)))
    if options.phrases and steps.splits_at_marks:
        raise BeamTokError("`phrases` cannot go with this `base`, whose Metaspace step ends every word at a space")
    # A base with no split has hardly a token that spans words, so its words can be counted one by one.
    spaces = f" {SPACE_MARK}" if steps.marks_spaces else " "
    between_spaces = f"[{spaces}]{'?' if steps.splits_at_marks else '*'}[^{spaces}]+|[{spaces}]"
    between_spaces += "" if steps.splits_at_marks else "+"
    return TextRules(tuple(steps.patterns) or (between_spaces,), steps.normalize, base.model.added_tokens, steps.prefix)
