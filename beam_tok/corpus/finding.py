"""Finds the files that an input names. An input is a file, a folder or a glob, and means the same on every store."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from beam_tok import storage
from beam_tok.errors import BeamTokError

Inputs = storage.PathLike | Iterable[storage.PathLike]
WILDCARD = re.compile(r"[*?\[]")
# These files are skipped in a folder or a glob. They are notes about a corpus, or are still being written.
_NOTES = re.compile(
    r"(readme|licen[cs]e|notice|copying)(\.txt)?|(md5|sha\d+)sums(\.txt)?|thumbs\.db|desktop\.ini"
    r"|dataset_infos?\.json|.*(\.(md|md5|sha\d+|crc|tmp|temp|part|partial|crdownload)|~)",
    re.IGNORECASE,
)
# These files are skipped in a folder that a known program wrote. For example, if a folder has _dataset.json, its
# part-*.parquet files are skipped.
_TOKENIZER_FILES = (
    r"(tokenizer(_config)?|training|model|special_tokens_map|added_tokens|vocab)\.json|(vocab|merges)\.txt"
    r"|chat_template\.jinja|tokenization_extended\.py"
)
_OUTPUTS = {
    ("tokenizer.json",): _TOKENIZER_FILES,
    ("model.json", "training.json"): _TOKENIZER_FILES,
    ("_dataset.json",): r"part-.*\.parquet",
    ("_counts.json",): r"counts-.*\.parquet",
    ("_export.json",): r"(train|validation)-\d+-of-\d+\.\w+",
    # `save_to_disk` of the `datasets` library writes these. A cache file holds the same rows over again.
    ("dataset_info.json",): r"state\.json|cache-.*\.arrow",
    ("dataset_dict.json",): r"dataset_dict\.json",
    ("report.html",): r"report\.html",
}


class Found(NamedTuple):
    files: list[storage.File]
    skipped: list[str]  # These are the paths of notes and unfinished files.


def input_names(inputs: Inputs) -> list[str]:
    if not (names := [absolute(name) for name in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]):
        raise BeamTokError("at least one input is needed")
    return names


def absolute(name: storage.PathLike) -> str:
    """Make an input's path absolute. Links are not resolved, because rows name their source by this path."""
    name = os.fspath(name).removeprefix("file://")
    if not name:
        raise BeamTokError("an input path is empty")
    if storage.is_remote(name):
        return storage.canonical(name)
    # "link/.." is the parent of the link's target, so the path up to the last ".." must be resolved.
    head, dots, tail = f"{storage.with_slashes(os.path.join(os.getcwd(), os.path.expanduser(name)))}/".rpartition(
        "/../"
    )
    return storage.with_slashes(
        os.path.normpath(f"{os.path.realpath(head + dots)}/{tail}".replace("//", "/") if dots else tail)
    )


def find_files(name: str) -> Found:
    # The name is tried as a plain path before it is tried as a glob, because file names can contain brackets.
    if file := storage.describe(name):
        return Found([file], [])

    seen: set[str] = set()

    @cache
    def outputs_in(folder: str) -> list[str]:
        return [names for group, names in _OUTPUTS.items() if all(f"{folder}/{name}" in seen for name in group)]

    @cache
    def saved_files(folder: str) -> list[str] | None:
        """The files that `save_to_disk` lists as its own. It leaves those of an earlier save beside them."""
        if {f"{folder}/state.json", f"{folder}/dataset_info.json"} <= seen:
            with contextlib.suppress(LookupError, TypeError):
                return [own["filename"] for own in storage.read_json(f"{folder}/state.json")["_data_files"]]
        return None

    def is_left_over(folder: str, name: str) -> bool:
        return name.endswith(".arrow") and name not in (saved_files(folder) or [name])

    found = Found([], [])
    for file in sorted(match_files(name, seen.add)):
        folder, own_name = os.path.split(file.path)
        is_output = any(re.fullmatch(names, own_name) for names in outputs_in(folder))
        is_note = is_left_over(folder, own_name) or (_NOTES.fullmatch(own_name) and own_name != storage.name_of(name))
        # A vocab.txt beside a tokenizer could also be the user's own text, so the summary must mention it.
        if is_note or (is_output and own_name.endswith(".txt")):
            found.skipped.append(file.path)
        elif not is_output:
            found.files.append(file)
    return found


def match_files(glob: str, note: Callable[[str], object] = lambda _path: None) -> Iterator[storage.File]:
    """The files that a glob matches, and all files below the folders that it matches.

    `*`, `?` and `[ab]` match within one name, and `**` matches any number of folders, including none.
    A name that starts with `.` or `_` is matched only by a part of the glob that spells it in full.
    `note` is called with each path in the folders that are searched, whether it matches or not.
    """
    parts = glob.split("/")
    literal = 0
    while literal < len(parts) and (
        not WILDCARD.search(parts[literal]) or storage.is_folder("/".join(parts[: literal + 1]))
    ):
        literal += 1
    root, pattern = "/".join(parts[:literal]), parts[literal:]
    reached = _matcher(pattern)
    for file in storage.walk(root or "/", lambda folder: bool(reached(folder))):
        note(file.path)
        if len(pattern) in reached(file.path[len(root) + 1 :]):
            yield file


def _matcher(pattern: list[str]) -> Callable[[str], frozenset[int]]:
    """Return a function that says how many parts of the pattern a relative path can match.

    The answer is a set, because `**` can match in several ways. With the pattern ["**", "*.txt"], the path "a" gives
    {0, 1}, and "a/b.txt" gives {0, 1, 2}. A path matches in full if the set holds `len(pattern)`.
    """

    def past_double_stars(used: int) -> list[int]:
        return [used, *past_double_stars(used + 1)] if pattern[used : used + 1] == ["**"] else [used]

    @cache
    def reached(path: str) -> frozenset[int]:
        if not path:
            return frozenset(past_double_stars(0))
        parent, _, name = path.rpartition("/")
        is_hidden, after = name.startswith((".", "_")), []
        for used in reached(parent):
            if used == len(pattern) or pattern[used] == "**":
                after += [] if is_hidden else past_double_stars(used)
            elif name == pattern[used] or (not is_hidden and fnmatchcase(name, pattern[used])):
                after += past_double_stars(used + 1)
        return frozenset(after)

    return reached
