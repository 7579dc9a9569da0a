"""A report's figures as JSON. They are stored in the page, from which `report --json` reads them."""

import html
import json
import re
from typing import Any

from beam_tok.report.usage import TOTALS

_BY_SCRIPT = ("characters", "tokens", "unknown", "inside_cluster")
_COPIED = ("name", "size", "options", "vocabulary_by_script", "longest_tokens", "shared_tokens", "unused", "comparison")


def figures_of(content: dict[str, Any]) -> list[dict[str, Any]]:
    """One entry for each tokenizer. `content` is what the page's template is given."""
    figures = []
    for number, column in enumerate(content["columns"]):
        own = {name: column[name] for name in _COPIED if name in column}
        if "totals" in column:
            own |= dict(zip(TOTALS, column["totals"], strict=True))
            for key, rows, names in (("by_script", "scripts", _BY_SCRIPT), ("by_input", "sources", TOTALS)):
                own[key] = {label: dict(zip(names, counts[number], strict=True)) for label, counts in content[rows]}
        figures.append(own)
    return figures


def figures_in(page: bytes) -> list[dict[str, Any]]:
    (stored,) = re.findall(r'<meta name="figures" content="([^"]*)">', page.decode())
    return json.loads(html.unescape(stored))
