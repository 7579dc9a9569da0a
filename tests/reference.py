"""Slow, obvious versions of what the package does fast."""

from collections import Counter
from itertools import pairwise

import regex
import unicodedata2

THAI_CLUSTER = regex.compile(
    "[เ-ไເ-ໄ]?[ก-ฮກ-ຮໜ-ໟ][\u0e30-\u0e3a\u0e45\u0e47-\u0e4e\u0eb0-\u0ebd\u0ec8-\u0ece]*"
)  # Lao follows the same rule.
BURMESE_SIGN = regex.compile(r"(?=\p{Script=Myanmar})\p{Mc}")


def normalise(text, form="nfc"):
    return text if form == "none" else unicodedata2.normalize(form.upper(), text)


def clusters(text):
    edges = {0} | {match.end() for match in regex.finditer(r"\X", BURMESE_SIGN.sub("\u1031", text))}
    for match in THAI_CLUSTER.finditer(text):
        edges -= set(range(match.start() + 1, match.end()))
    return [text[start:end] for start, end in pairwise(sorted(edges))]


def merge(word, pair):
    """Join each occurrence of `pair`, left to right."""
    merged, at = [], 0
    while at < len(word):
        joins = tuple(word[at : at + 2]) == pair
        merged.append("".join(pair) if joins else word[at])
        at += 1 + joins
    return merged


def apply_merges(word, merges):
    symbols = list(word)
    for pair in merges:
        if pair[0] + pair[1] in word:
            symbols = merge(symbols, pair)
    return symbols


def train(word_counts, tokens, wanted, *, earlier=(), min_frequency=2, max_length=64):
    """Serial BPE, continued from `tokens` and the `earlier` merges: (pair, count, replacements) each."""
    ids = {token: index for index, token in enumerate(tokens)}
    words = [(apply_merges(word, earlier), count) for word, count in word_counts.items()]
    chosen = []
    while len(chosen) < wanted:
        pairs = Counter()
        for word, count in words:
            for left, right in pairwise(word):
                if left in ids and right in ids and left + right not in ids and len(left + right) <= max_length:
                    pairs[left, right] += count
        best = min(pairs, key=lambda pair: (-pairs[pair], ids[pair[0]], ids[pair[1]]), default=None)
        if best is None or pairs[best] < min_frequency:
            break
        before = sum(len(word) * count for word, count in words)
        words = [(merge(word, best), count) for word, count in words]
        chosen.append((best, pairs[best], before - sum(len(word) * count for word, count in words)))
        ids["".join(best)] = len(ids)
    return chosen


def encode(text, tokenizer_json):
    """Ids from the contents of a tokenizer.json."""
    model = tokenizer_json["model"]
    form = (tokenizer_json["normalizer"] or {"type": "none"})["type"].lower()
    merges = [tuple(pair) for pair in model["merges"]]
    ids = []
    for word in regex.findall(tokenizer_json["pre_tokenizer"]["pattern"]["Regex"], normalise(text, form)):
        for token in apply_merges(word, merges):
            if token in model["vocab"]:
                ids.append(model["vocab"][token])
            elif model["byte_fallback"]:
                ids += [model["vocab"][f"<0x{byte:02X}>"] for byte in token.encode()]
            else:
                ids.append(model["vocab"]["<UNK>"])
    return ids
