"""Trains a byte-level BPE, the kind that tiktoken and llama.cpp load.

Its first merges assemble each kept character from its bytes. After those, BPE on bytes does just what BPE on characters
does, as long as no later merge takes in part of a character. So training runs on characters, and only its result is
spelled in bytes.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from beam_tok.errors import BeamTokError
from beam_tok.tokenizer.bpe import hf_format
from beam_tok.tokenizer.bpe.model import BpeModel
from beam_tok.tokenizer.model import to_json_bytes
from beam_tok.tokenizer.pretrained.byte_chars import spell_bytes
from beam_tok.tokenizer.pretrained.model import PretrainedModel
from beam_tok.training.alphabet import Foundation
from beam_tok.training.merging import Merges
from beam_tok.training.rounds import Training
from beam_tok.training.trainers import BpeTrainer, Finished

_BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}


class ByteLevelTrainer(BpeTrainer):
    def size_of(self, growing: Any) -> int:
        model: BpeModel = growing.model
        return len(model.specials) + 256 + len(byte_prefixes(model.alphabet)) + len(model.merges)

    def more_totals(self, foundation: Foundation) -> dict[str, int]:
        return {"bytes": sum(len(char.encode()) * count for char, count in foundation.char_counts.items())}

    def finish(self, training: Training) -> Finished:
        foundation = training.foundation
        on_chars: BpeModel = foundation.model.extended(training.merges.pairs).model
        prefixes, pieces = byte_prefixes(on_chars.alphabet), [piece.encode() for piece in on_chars.pieces]
        pairs = [(prefix[:-1], prefix[-1:]) for prefix in prefixes]
        pairs += [(pieces[left], pieces[right]) for left, right in on_chars.merges.tolist()]
        content = _tokenizer_json(on_chars, pairs)
        model = PretrainedModel.of(to_json_bytes(content), content, hf_format.config_json(on_chars))

        uses = Counter[bytes]()
        for char, count in foundation.char_counts.items():
            uses.update(dict.fromkeys(byte_prefixes(char), count))
        counts = np.array([uses[prefix] for prefix in prefixes], np.int64)
        merges = Merges(np.zeros((len(counts), 2), np.int64), counts, counts).then(foundation.merges)
        parts = {"bytes": 256, "characters": len(prefixes), "cluster_merges": len(foundation.merges.counts)}
        parts["merges"] = len(training.merges.counts)
        return Finished(model, parts, merges.then(training.merges), np.ones(len(pairs), np.bool_), len(merges.counts))


def byte_prefixes(chars: Iterable[str]) -> list[bytes]:
    """The tokens that assemble these characters from left to right, shortest first.

    >>> [prefix.hex() for prefix in byte_prefixes("aกข")]
    ['e0b8', 'e0b881', 'e0b882']
    """
    prefixes = {data[:size] for data in map(str.encode, chars) for size in range(2, len(data) + 1)}
    return sorted(prefixes, key=lambda prefix: (len(prefix), prefix))


def _tokenizer_json(on_chars: BpeModel, pairs: list[tuple[bytes, bytes]]) -> dict[str, Any]:
    merges = [[spell_bytes(left), spell_bytes(right)] for left, right in pairs]
    spelled = [*(spell_bytes(bytes([byte])) for byte in range(256)), *map("".join, merges)]
    if clashing := set(on_chars.specials).intersection(spelled):
        raise BeamTokError(f"the special token {min(clashing)!r} is also how a byte-level token is spelled: rename it")
    content = hf_format.settings_json(on_chars)
    content["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [content["pre_tokenizer"], _BYTE_LEVEL]}
    content["decoder"] = _BYTE_LEVEL
    vocab = {token: index for index, token in enumerate((*on_chars.specials, *spelled))}
    content["model"] |= {"unk_token": None, "vocab": vocab, "merges": merges}
    return content
