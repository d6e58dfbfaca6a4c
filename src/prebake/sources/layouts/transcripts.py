"""A transcript or caption in a file of its own: which file that is, and what it says."""

import re
from dataclasses import replace
from typing import Any

from prebake.guesses import Guess, shown
from prebake.media.kinds import is_media, suffix_of, without_media_suffix
from prebake.sources.columns import ChosenColumns, Columns
from prebake.sources.layouts.times import make_span
from prebake.sources.rows import ListedRow
from prebake.sources.tables.records import parse_json
from prebake.sources.tables.time_columns import SECONDS
from prebake.sources.tree import Tree
from prebake.text import printable

SIDECAR_SUFFIXES = (".txt", ".original.txt", ".normalized.txt", ".lab", ".text", ".transcript")
CAPTION_SUFFIXES = (".txt", ".caption", ".json")
_COUNTED = re.compile(r"(\d+) +(\d{3,}) +(\S.*)")  # TIMIT's and HTK's lines: two counts of samples, then words
_LABEL = re.compile(r"(\d+[.,]\d+)\t(\d+[.,]\d+)(?:\t(.*))?")  # Audacity's


def files_beside(tree: Tree) -> tuple[dict[str, list[str]], list[str]]:
    """By media file, the first text and the first JSON of its name; and the files of those kinds that have no media."""
    suffixes = SIDECAR_SUFFIXES if tree.media.is_sound else CAPTION_SUFFIXES
    texts = {printable(name).lower(): name for name in tree.names if name.lower().endswith(suffixes)}
    exact = set(texts.values()) | {name for name in tree.names if name.endswith(suffixes)}
    pairs, claimed = {}, set()
    for name in filter(is_media, tree.names if texts else []):
        wanted = [stem + suffix for stem in (name, without_media_suffix(name)) for suffix in suffixes]
        found = [text for each in wanted if (text := each if each in exact else texts.get(printable(each).lower()))]
        claimed.update(found)
        if found and tree.media.holds(name) and not tree.is_linked_again(name):
            pairs[name] = list({is_json(each): each for each in reversed(found)}.values())
    return pairs, sorted(exact - claimed)


def is_json(name: str) -> bool:
    return suffix_of(name) == ".json"


def read_transcript(tree: Tree, name: str) -> dict[str, Any]:
    text = tree.reading.decode(tree.read(name), where := tree.describe(name))
    value = (
        parse_json(text, where) if is_json(name) and text.strip() else _without_counts(text.strip("\n"), tree, where)
    )
    return value if isinstance(value, dict) else {"text": value}


def read_beside(tree: Tree, names: list[str], columns: Columns) -> tuple[str | None, dict[str, Any]]:
    """The key and the metadata that the files beside one clip give."""
    values = {key: value for name in names for key, value in read_transcript(tree, name).items()}
    where = tree.describe(names[0]) if names else ""
    return ChosenColumns.among(values, columns, where).apply(values, where) if values else (None, {})


def by_label(row: ListedRow, tree: Tree) -> list[ListedRow]:
    """The row; or, if its transcript is a list of labels, a span for each."""
    rows = []
    for number, label in enumerate(_labels_in(row.metadata.get("text"), tree), 1):
        rows.append(
            span := replace(row, place=f"{row.place}, label {number}", metadata=row.metadata | label, is_cue=True)
        )
        make_span(span, SECONDS)
        del span.metadata["start"], span.metadata["end"]
    return rows or [row]


def _labels_in(text: object, tree: Tree) -> list[dict[str, Any]]:
    """Audacity's, each with its `start`, `end` and `text`. A line that starts with a backslash gives frequencies."""
    if not (isinstance(text, str) and _LABEL.match(text)) or tree.reading.told.times is False:
        return []
    lines = [_LABEL.fullmatch(line) for line in text.split("\n") if line.strip() and not line.startswith("\\")]
    labels = [dict(zip(("start", "end", "text"), line.groups(), strict=True)) for line in lines if line]
    return labels if len(labels) == len(lines) else []


def _without_counts(text: str, tree: Tree, where: str) -> str:
    first = _COUNTED.match(text)
    if not (first and first[1] == "0" and tree.media.is_sound) or tree.reading.told.times is False:
        return text
    lines = [_COUNTED.fullmatch(line.strip()) for line in text.split("\n") if line.strip()]
    if not all(lines):
        return text
    taken = f"the two numbers in {shown(first[0])} are times, and are left out of the text"
    tree.reading.guess(Guess(where, taken, {}, "To keep them, give the source `times: false`."), "counts")
    return " ".join(line[3] for line in lines if line)
