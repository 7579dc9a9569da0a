"""The command line's options. An option that is not given is None, so that only `options.py` holds defaults."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from beam_tok.corpus.formats import FORMATS
from beam_tok.options import (
    ANALYSERS,
    DEFAULT_VOCAB_SIZE,
    MODELS,
    NORMALISATIONS,
    QUOTINGS,
    RECORDS,
    ROLES,
    SPECIALS,
    UNITS,
    ReadOptions,
    TrainOptions,
)

Decorator = Callable[[Any], Any]
_DEFAULTS = {field.name: field.default for group in (TrainOptions, ReadOptions) for field in fields(group)}
_DEFAULTS |= {
    "vocab_size": DEFAULT_VOCAB_SIZE,
    "normalize": "nfc, or none with --byte-level",
}


def chosen(group: type, given: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave, out of the fields of `group`, a dataclass such as `ReadOptions`."""
    return {field.name: given[field.name] for field in fields(group) if given.get(field.name) not in (None, ())}


def _option(flag: str, text: str, name: str | None = None, **settings: Any) -> Decorator:
    name = name or flag[2:].replace("-", "_")
    if default := _DEFAULTS.get(name):
        text += f"  [default: {default}]"
    return click.option(flag, name, help=text, default=None, **settings)


def _parse_weights(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> Any:
    weights: list[tuple[str, float | str]] = []
    for weight in given or ():
        name, _, factor = weight.rpartition("=")
        try:
            weights.append((name, factor if name and factor.endswith("%") else float(factor if name else "")))
        except ValueError:
            raise click.BadParameter(f"{weight!r} is not NAME=FACTOR or NAME=SHARE%") from None
    return tuple(weights)


def _number_or_word(given: str) -> int | str:
    return int(given) if given.removeprefix("-").isdecimal() else given


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def inputs_and_output(metavar: str, text: str) -> Decorator:
    return _together(
        click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(readable=False)),
        output(metavar, text),
    )


def output(metavar: str, text: str) -> Decorator:
    return _together(
        click.option("-o", "--output", metavar=metavar, required=True, type=click.Path(), help=text),
        click.option("--overwrite", is_flag=True, help="Replace what is there."),
        as_json,
    )


as_json = click.option("--json", is_flag=True, help="Print the summary, or the failure, as one line of JSON.")
no_samples = click.option("--no-samples", is_flag=True, help="Show no records in the report.")


specials = _option(
    "--specials",
    "Encode text that spells a special token as ordinary text, or parse it into that token's id.",
    type=click.Choice(SPECIALS),
)


def unit(text: str) -> Decorator:
    return _option("--unit", text, type=click.Choice(UNITS))


tokenizer = click.option(
    "-t",
    "--tokenizer",
    metavar="TOKENIZER",
    required=True,
    type=click.Path(),
    help="A folder, tokenizer.json or hub name.",
)

training = _together(
    _option("--model", "The kind of vocabulary.", type=click.Choice(list(MODELS))),
    _option("--vocab-size", "Tokens in all, special ones included.", type=_number_or_word, metavar="N|auto"),
    _option("--merges", "Merges to learn, in place of --vocab-size.", type=int, metavar="N"),
    unit("What is assembled into whole tokens first."),
    _option("--min-frequency", "Merge no pair rarer than this.", type=int, metavar="N"),
    _option("--min-char-rate", "Give no id to a character rarer than this.", type=float, metavar="R"),
    _option("--max-token-length", "Make no token of more characters than this.", type=int, metavar="N"),
    _option("--require-chars", "Give these characters ids, however rare they are.", metavar="TEXT"),
    _option("--analyse-on-encode", "Store a model that uses its analysers in encoding too.", is_flag=True),
    _option("--byte-fallback", "Spell unknown characters in bytes, not as <UNK>.", is_flag=True),
    _option("--phrases", "Let this share of the tokens span up to four words.", type=float, metavar="SHARE"),
    _option("--base", "Extend this tokenizer, and keep all its ids.", type=click.Path(), metavar="TOKENIZER"),
    _option("--add", "How many tokens to add to --base.", type=int, metavar="N"),
    _option("--script", "With --base, learn only this script. Repeatable.", "scripts", multiple=True, metavar="NAME"),
    _option("--keep-split", "With --base, leave its word split as it is, as llama.cpp needs.", is_flag=True),
)

counting = _together(
    _option("--byte-level", "BPE on bytes, which tiktoken and llama.cpp can load too.", is_flag=True),
    _option("--sample", "Count only this share of the records.", type=float, metavar="FRACTION"),
    _option(
        "--weight",
        "Count an input's words FACTOR times, or give it a share such as 40%. Repeatable.",
        "weights",
        multiple=True,
        metavar="INPUT=FACTOR",
        callback=_parse_weights,
    ),
    _option("--weight-field", "Let --weight name this field's values instead.", metavar="NAME"),
    _option(
        "--analyser", "Cut at morphemes or words. Repeatable.", "analysers", multiple=True, type=click.Choice(ANALYSERS)
    ),
    _option("--normalize", "Unicode normal form.", type=click.Choice(NORMALISATIONS)),
    _option("--max-memory", "The memory that choosing merges may use.", metavar="SIZE"),
    _option("--special-token", "Reserve an id. Repeatable.", "special_tokens", multiple=True, metavar="TOKEN"),
    *(
        _option(f"--{role}-token", f"Rename the {role.upper()} token. Roles may share a token.", metavar="TOKEN")
        for role in ROLES
    ),
)

reading = _together(
    _option(
        "--text-field",
        "The text's field, or a path such as a.b. Repeat to join.",
        multiple=True,
        metavar="NAME",
    ),
    _option("--id-field", "The field or column that holds the record's id.", metavar="NAME"),
    _option("--format", "Read all inputs in this format, whatever their names.", type=click.Choice(list(FORMATS))),
    _option("--record", "What a record of plain text is.", type=click.Choice(RECORDS)),
    _option("--encoding", "The character encoding of text, JSON and tables, such as cp874 or utf-16.", metavar="NAME"),
    _option("--separator", "What stands between the cells of CSV or TSV.", metavar="CHAR|tab"),
    _option("--quoting", "Whether quotation marks in CSV or TSV enclose cells.", type=click.Choice(QUOTINGS)),
    _option("--max-record-size", "Reject larger records.", metavar="SIZE"),
    _option("--max-reject-rate", "Fail a file with a larger share of bad records.", type=float, metavar="R"),
)

writing = _together(
    _option(
        "--keep-column",
        "Carry an input column along. Repeatable.",
        "keep_columns",
        multiple=True,
        metavar="NAME",
    ),
    click.option("--bos", is_flag=True, help="Start each record with the BOS id."),
    click.option("--eos", is_flag=True, help="End each record with the EOS id."),
    click.option("--prune", is_flag=True, help="Remove the rows of files that are no longer among the inputs."),
    click.option("--dry-run", is_flag=True, help="List what would be done."),
    _option("--max-unk-rate", "Exit with 3 if more of the new characters are unknown.", type=float, metavar="R"),
)
