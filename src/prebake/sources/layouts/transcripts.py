"""A transcript or caption in a file of its own: which file that is, and what it says."""

import re
from dataclasses import replace
from typing import Any

from prebake.errors import TerminalError
from prebake.guesses import Guess, shown
from prebake.media.kinds import is_media, suffix_of, without_media_suffix
from prebake.sources.columns import ChosenColumns, Columns
from prebake.sources.layouts.times import make_span, timer
from prebake.sources.rows import Cue, ListedRow, Untyped
from prebake.sources.tables.records import parse_json
from prebake.sources.tables.time_columns import SECONDS
from prebake.sources.tree import Tree
from prebake.text import printable

SIDECAR_SUFFIXES = (".txt", ".original.txt", ".normalized.txt", ".lab", ".text", ".transcript")
CAPTION_SUFFIXES = (".txt", ".caption", ".json")
_COUNTED = re.compile(r"(\d+)[ \t]+(\d{3,})[ \t]+(\S.*)")  # TIMIT's and HTK's lines: two counts of samples, then words
# Audacity's lines. Other tools leave out the decimals, or put spaces for the tabs.
_LABEL = re.compile(r"(\d+(?:[.,]\d+)?)\t(\d+(?:[.,]\d+)?)(?:\t(.*))?|(\d+\.\d+) +(\d+\.\d+) +(.*)")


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


def rows_beside(tree: Tree, name: str, texts: list[str], columns: Columns) -> list[ListedRow]:
    """Of one media file, by the files that describe it."""
    key, metadata = read_beside(tree, texts, columns)
    row = ListedRow(tree.describe((texts or [name])[0]), name, metadata, key=key, split=tree.split_of(name))
    row = timer(metadata, columns, tree.reading, row.place)(row) if any(map(is_json, texts)) else row
    return [row] if row.span or row.content else by_label(row, tree)


def by_label(row: ListedRow, tree: Tree) -> list[ListedRow]:
    """The row; or, if its transcript is a list of labels, a span for each."""
    text, told = row.metadata.get("text"), tree.reading.told
    if not (isinstance(text, str) and _LABEL.match(text)) or False in (told.times, told.cues):
        return [row]
    lines = [line for line in text.split("\n") if line.strip() and line[0] != "\\"]  # such a line gives frequencies
    labels = list(filter(None, map(_LABEL.fullmatch, lines)))
    if 2 * len(labels) <= len(lines) or not ("\t" in lines[0] or labels[1:]):
        return [row]
    for line in (line for line in lines if not _LABEL.fullmatch(line)):
        raise TerminalError(f"{row.place}: {shown(line)} is not a label's start, end and text. Correct it.")
    return cue_rows(row, [Cue(*[each for each in (*label.groups(), "") if each is not None][:3]) for label in labels])


def cue_rows(whole: ListedRow, cues: list[Cue]) -> list[ListedRow]:
    """Cues with the same times are one sample, since they would have one id."""
    rows: dict[str, ListedRow] = {}
    for number, (start, end, text, speaker) in enumerate(cues, 1):
        own = {"text": text, "start": start, "end": end} | ({"speaker": Untyped(speaker)} if speaker else {})
        row = replace(whole, place=f"{whole.place}, cue {number}", metadata=whole.metadata | own, is_cue=True)
        row.likely_span = row.measured = None
        make_span(row, SECONDS)
        del row.metadata["start"], row.metadata["end"]
        if (first := rows.setdefault(f"{row.key}{row.span}", row)).metadata["text"] != text:
            first.metadata["text"] += f" {text}"
    return list(rows.values())


def _without_counts(text: str, tree: Tree, where: str) -> str:
    first = _COUNTED.match(text)
    if not (first and (first[1] == "0" or "\n" in text) and tree.media.is_sound) or tree.reading.told.times is False:
        return text
    lines = [_COUNTED.fullmatch(line.strip()) for line in text.split("\n") if line.strip()]
    if not all(lines) or (lines[1:] and "\t" in first[0]):  # those are labels
        return text
    taken = f"the two numbers in {shown(first[0])} are times, and are left out of the text"
    tree.reading.guess(Guess(where, taken, {}, "To keep them, give the source `times: false`."), "counts")
    return " ".join(line[3] for line in lines if line)
