"""Writes the tokens that were learnt into a copy of the base's tokenizer.json."""

from typing import Any

from beam_tok.tokenizer.auto_class import obeying_the_file
from beam_tok.tokenizer.folder import parse_model
from beam_tok.tokenizer.model import HF_FILE, Model, to_json_bytes
from beam_tok.tokenizer.pretrained.byte_chars import spell_bytes
from beam_tok.training.extension.base import read_base, read_base_vocabulary
from beam_tok.training.extension.growing import GrowingBase


def write_extended(grown: GrowingBase, content: dict[str, Any]) -> tuple[Model, list[dict[str, Any]]]:
    """Return the extended model and its new tokens. `content` is the base's file, with any change to its split."""
    (original, config, _), (new_tokens, new_merges) = read_base(grown.base), _new_tokens(grown)
    # `tokenizers` gives an added token that is outside the vocabulary the id after the vocabulary's last. So the added
    # tokens must join the vocabulary, or they would move behind the new tokens.
    vocab = content["model"]["vocab"] | {token.content: token.id for token in grown.base.model.added_tokens}
    vocab |= {token["token"]: token["id"] for token in new_tokens}
    merges = [pair.split(" ") if isinstance(pair, str) else pair for pair in content["model"]["merges"]]
    if content["pre_tokenizer"] != original["pre_tokenizer"]:
        config = obeying_the_file(config, vocab)
    content = content | {"model": content["model"] | {"vocab": vocab, "merges": merges + new_merges}}
    return parse_model(HF_FILE, to_json_bytes(content), config), new_tokens


def _new_tokens(grown: GrowingBase) -> tuple[list[dict[str, Any]], list[list[str]]]:
    """Each new token with its id and the base's ids that spelled it, and the new merges as the file spells them."""
    pieces, (old, old_ids, _) = grown.all_pieces, read_base_vocabulary(grown.base).vocabulary
    vocab, unk = (model := read_base(grown.base).content["model"])["vocab"], model.get("unk_token")

    def spelling(piece: int) -> str:
        return spell_bytes(pieces.texts[piece].encode("latin-1")) if pieces.is_byte_level else pieces.texts[piece]

    def stand_ins(char: str) -> list[int]:
        tokens = [f"<0x{byte:02X}>" for byte in char.encode()] if model.get("byte_fallback") else [unk]
        return [vocab[token] for token in tokens]

    base_ids = [[index] for index in old_ids.tolist()]
    base_ids[old.first_merged : old.first_merged] = map(stand_ins, grown.new_chars)
    new = [*range(old.first_merged, pieces.first_merged), *range(len(base_ids), len(pieces.texts))]
    for left, right in grown.merges.tolist():
        base_ids.append(base_ids[left] + base_ids[right])
    tokens = [
        {"id": index, "token": spelling(piece), "base_ids": base_ids[piece]}
        for index, piece in enumerate(new, grown.base.vocab_size)
    ]
    return tokens, [[spelling(left), spelling(right)] for left, right in grown.merges.tolist()]
