"""Compiles the contents of a tokenizer.json into our engine, or raises `Unsupported`. Nothing is approximated."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from beam_tok.text.added_tokens import AddedToken
from beam_tok.text.expression import Unsupported
from beam_tok.text.scanner import Scanner
from beam_tok.text.scanner_tables import scanner_for, space_scanner
from beam_tok.text.texts import Texts
from beam_tok.tokenizer.bpe.engine import Engine
from beam_tok.tokenizer.bpe.pieces import Pieces, reachable_pieces
from beam_tok.tokenizer.bpe.word_encoder import Tables, build_tables
from beam_tok.tokenizer.model import BYTE_TOKENS, read_added_tokens
from beam_tok.tokenizer.pretrained.byte_chars import read_bytes
from beam_tok.tokenizer.pretrained.steps import SPACE_MARK, Steps, read_steps

_MUST_BE_UNSET = ("dropout", "continuing_subword_prefix", "end_of_word_suffix")
_UNDERSTOOD = {"type", "vocab", "merges", "unk_token", "fuse_unk", "byte_fallback", "ignore_merges", *_MUST_BE_UNSET}


class Compiled(NamedTuple):
    engine: Engine
    tokens: Texts  # Each id's token, as tokenizer.json spells it.
    spellings: Texts  # The bytes that each id decodes to.
    added_tokens: tuple[AddedToken, ...]
    strips_first_space: bool


class Vocabulary(NamedTuple):
    pieces: Pieces
    ids: np.ndarray  # Each piece's id.
    texts: dict[int, str]  # The text of each token that a word could be, by id, spelled as `Pieces` spells it.


def compile_tokenizer(content: dict[str, Any]) -> Compiled:
    model = content["model"]
    if model.get("type", "BPE") != "BPE" or "merges" not in model:
        raise Unsupported(f"its model is {model.get('type', 'not BPE')}")
    if odd := sorted(model.keys() - _UNDERSTOOD) + [name for name in _MUST_BE_UNSET if model.get(name)]:
        raise Unsupported(f"its model has the setting {odd[0]}")
    steps, vocab = read_steps(content), model["vocab"]
    added = _checked_added_tokens(content["added_tokens"], vocab, steps)
    tokens = [""] * (max([*vocab.values(), *(token.id for token in added)]) + 1)
    for token, index in (*vocab.items(), *((token.content, token.id) for token in added)):
        tokens[index] = token
    spellings = Texts.from_bytes([_decoded(token, steps) for token in tokens])
    engine = _build_engine(model, steps, added, len(tokens))
    return Compiled(engine, Texts.from_bytes([t.encode() for t in tokens]), spellings, added, steps.strips_first_space)


def read_vocabulary(model: dict[str, Any], steps: Steps) -> Vocabulary:
    vocab = model["vocab"]
    if len(set(vocab.values())) < len(vocab) or min(vocab.values()) < 0:
        raise Unsupported("two of its tokens share an id")
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
    merges = np.array([(vocab[left], vocab[right], vocab[left + right]) for left, right in pairs], np.int64).reshape(
        -1, 3
    )
    if steps.is_byte_level:
        texts = {index: data.decode("latin-1") for token, index in vocab.items() if (data := read_bytes(token))}
    else:
        texts = {index: token for token, index in vocab.items() if not (steps.marks_spaces and " " in token)}
        stand_ins = [vocab[token] for token in (*BYTE_TOKENS, model.get("unk_token")) if token in vocab]
        if np.isin(merges[:, :2], stand_ins).any():
            raise Unsupported("it merges byte tokens or its unknown token")
    return Vocabulary(*reachable_pieces(texts, merges, is_byte_level=steps.is_byte_level), texts)


def read_spaces_as_marks(tables: Tables, steps: Steps) -> None:
    """If the tokenizer replaces spaces with SPACE_MARK, give both the same symbol. The text then needs no change."""
    if steps.marks_spaces:
        if not tables.symbol_table[ord(SPACE_MARK)]:
            raise Unsupported(f"it has no token for {SPACE_MARK}")
        tables.symbol_table[ord(" ")] = tables.symbol_table[ord(SPACE_MARK)]


def _build_engine(model: dict[str, Any], steps: Steps, added: tuple[AddedToken, ...], size: int) -> Engine:
    pieces, ids, texts = read_vocabulary(model, steps)
    unk_id = model["vocab"][model["unk_token"]] if model.get("unk_token") else -1
    first_byte_id = _first_byte_id(model, pieces)
    knows_all = first_byte_id or (steps.is_byte_level and pieces.symbol_table().all())
    # The engine drops an unknown byte, and gives each unknown character an <UNK> of its own.
    if not knows_all and ((unk_id < 0) != steps.is_byte_level or model.get("fuse_unk")):
        raise Unsupported("it treats unknown text in a way that we do not")
    ids[0] = unk_id
    tables = build_tables(pieces, first_byte_id=first_byte_id, ids=(np.arange(len(ids) + 1, dtype=np.uint32), ids))
    read_spaces_as_marks(tables, steps)

    lengths = np.ones(size, np.int32)
    lengths[list(texts)] = list(map(len, texts.values()))
    if unk_id >= 0 and unk_id not in ids[1:]:
        lengths[unk_id] = 1
    if first_byte_id:
        lengths[first_byte_id : first_byte_id + 256] = np.arange(256) & 0xC0 != 0x80  # Only a first byte counts.
    unk_id = -1 if steps.is_byte_level else unk_id
    engine = Engine(steps.normalize, _splitters(steps, pieces), tables, lengths, unk_id, steps.prefix)
    if not model.get("ignore_merges"):
        return engine
    if not steps.is_byte_level:
        raise Unsupported("it has ignore_merges, and is not byte-level")
    # A special token's spelling must stay text unless it is parsed, even where it is a whole word.
    whole = sorted(texts.keys() - set(ids.tolist()) - {token.id for token in added if token.special})
    words = Texts.from_bytes([texts[index].encode("latin-1") for index in whole])
    return engine._replace(whole_words=words, whole_word_ids=np.array(whole, np.int64))


def _splitters(steps: Steps, pieces: Pieces) -> tuple[Scanner, ...]:
    if steps.patterns:
        return tuple(scanner_for("word", pattern) for pattern in steps.patterns)
    if steps.is_byte_level:
        raise Unsupported("it is byte-level, but has no split")
    # Text may be cut between two characters that stand side by side in no token. Cutting before a space in that way
    # changes no id, and gives short words that repeat, so that the cache can hold them.
    space = SPACE_MARK if steps.marks_spaces else " "
    joining = {char for text in pieces.texts if space in text[1:] for char, after in pairwise(text) if after == space}
    joining = set() if steps.splits_at_marks else joining | ({" "} if space in joining else set())
    # For the same reason, text is cut before a character that follows no other in any token. In Mistral's vocabulary
    # that is true of nearly all of Thai and Korean, whose long words would seldom repeat.
    continuing = {char for text in pieces.texts for char in text[1:]}
    return (space_scanner(" " + space, "".join(joining), "".join(continuing)),)


def _first_byte_id(model: dict[str, Any], pieces: Pieces) -> int:
    if not model.get("byte_fallback") or (pieces.is_byte_level and pieces.symbol_table().all()):
        return 0
    vocab, first = model["vocab"], model["vocab"].get(BYTE_TOKENS[0], 0)
    # Gemma has the tab itself in the place of <0x09>.
    in_place = (
        vocab.get(token, vocab.get(chr(byte)) if byte < 0x80 else None) for byte, token in enumerate(BYTE_TOKENS)
    )
    if pieces.is_byte_level or not first or list(in_place) != list(range(first, first + 256)):
        raise Unsupported("its byte tokens are incomplete, or are not in order")
    return first


def _checked_added_tokens(entries: list[dict[str, Any]], vocab: dict[str, int], steps: Steps) -> tuple[AddedToken, ...]:
    added, next_id = read_added_tokens(entries), len(vocab)
    for token in added:
        # The library ignores the listed ids. It numbers the tokens that are not in the vocabulary one after another.
        if not token.content or token.id != vocab.get(token.content, next_id):
            raise Unsupported("its added tokens are not numbered in order")
        next_id += token.content not in vocab
    if len({token.content for token in added}) < len(added) or (
        next_id > len(vocab) and max(vocab.values()) >= len(vocab)
    ):
        raise Unsupported("its added tokens are not numbered in order")
    if steps.normaliser_changes_spaces and any(token.normalized for token in added):
        raise Unsupported("its added tokens are matched after spaces have been replaced")
    if any(token.rstrip for token in added) and any(token.content[0].isspace() for token in added):
        raise Unsupported("one of its added tokens can start in the whitespace that another has taken")
    return added


def _decoded(token: str, steps: Steps) -> bytes:
    if steps.is_byte_level:
        return read_bytes(token) or token.encode()
    if steps.decodes_byte_tokens and len(token) == 6 and token in BYTE_TOKENS:
        return bytes([BYTE_TOKENS.index(token)])
    return (token.replace(SPACE_MARK, " ") if steps.decodes_marks else token).encode()
