"""Makes the `AutoTokenizer` of `transformers` obey a tokenizer.json whose word split we have changed.

A model's own class, such as Qwen2Tokenizer, builds its split in code and ignores the one in the file.
"""

from collections.abc import Mapping
from typing import Any

_GENERIC_CLASS = "PreTrainedTokenizerFast"
_QWEN_EOS_ID = 151_643
_MODULE_FILE, _AUTO_MAP = "tokenization_extended.py", {"AutoTokenizer": [None, "tokenization_extended.Extended"]}
_MODULE = f"from transformers import {_GENERIC_CLASS}\n\n\nclass Extended({_GENERIC_CLASS}):\n    pass\n"


def obeying_the_file(config: Mapping[str, Any], vocab: Mapping[str, int]) -> dict[str, Any]:
    """The contents of tokenizer_config.json, with a class that reads everything from tokenizer.json."""
    generic = {**config, "tokenizer_class": _GENERIC_CLASS}
    if config.get("auto_map") != _AUTO_MAP:
        generic.pop("auto_map", None)
    # Beside a Qwen 2 model's config.json, `transformers` 5 ignores `tokenizer_class` unless there is an `auto_map`.
    is_qwen = str(config.get("tokenizer_class")).startswith("Qwen2") or vocab.get("<|endoftext|>") == _QWEN_EOS_ID
    return generic | {"auto_map": _AUTO_MAP} if is_qwen else generic


def module_files(config: Mapping[str, Any]) -> dict[str, bytes]:
    """The module that our `auto_map` names. It is imported only if the user passes `trust_remote_code`."""
    return {_MODULE_FILE: _MODULE.encode()} if config.get("auto_map") == _AUTO_MAP else {}
