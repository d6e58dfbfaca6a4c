"""Layouts with no table: LibriSpeech, a transcript or caption beside each file, and bare media."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from prebake.console import log
from prebake.errors import Reject
from prebake.media.kinds import is_media, suffix_of, without_media_suffix
from prebake.sources.columns import ChosenColumns, Columns
from prebake.sources.rows import Layout, ListedRow, Untyped
from prebake.sources.tables.records import parse_json
from prebake.sources.tree import Tree
from prebake.text import decode_text, printable

SIDECAR_SUFFIXES = (".txt", ".original.txt", ".normalized.txt", ".lab")
CAPTION_SUFFIXES = (".txt", ".json")
_PAPERWORK = re.compile(r"readme|licen[cs]e|copying|notes?|change|citation|speaker|info|about|todo|requirements")
_TEXT_SUFFIXES = (".txt", ".lab", ".csv", ".tsv", ".psv", ".json", ".jsonl")
_SUBSET = re.compile(r"(train|dev|test)-[\w-]+")
_MISSING = Reject("missing_file", "there is a transcript, and no media of the same name")


def librispeech(tree: Tree, columns: Columns) -> Layout | None:
    chapters = [name for name in tree.names if name.lower().endswith(".trans.txt")]
    if not chapters:
        return None
    roles = ChosenColumns.among(["id", "text", "speaker", "chapter"], columns, tree.describe())
    media = {without_media_suffix(name): name for name in tree.media_names}
    rows = []
    tree.fetch(chapters)
    for chapter in chapters:
        folder, where = posixpath.dirname(chapter), tree.describe(chapter)
        subset = ["", "", "", *posixpath.join(tree.root, folder).rstrip("/").split("/")][-3]
        split = subset if _SUBSET.fullmatch(subset) else tree.split_of(chapter)
        for number, line in enumerate(decode_text(tree.read(chapter), where).split("\n"), 1):
            if not line.strip():
                continue
            utterance, text = [*line.split(maxsplit=1), ""][:2]
            values = {
                "text": text,
                **dict(zip(("speaker", "chapter"), map(Untyped, utterance.split("-")), strict=False)),
            }
            place, stem = f"{where}, line {number}", posixpath.join(folder, utterance)
            key, metadata = roles.apply(values | ({"id": utterance} if roles.id == "id" else {}), place)
            rows.append(
                ListedRow(
                    place, media.get(stem, f"{stem}.flac"), metadata, None if stem in media else _MISSING, key, split
                )
            )
    unlisted = set(tree.media_names).difference(row.name for row in rows)
    return Layout("LibriSpeech", rows, Counter(no_row=len(unlisted), other_media=len(tree.other_media)))


def sidecars(tree: Tree, columns: Columns, whole: bool) -> Layout | None:
    """`whole` says that every row will be wanted. Speech is no use without its transcript; a picture is."""
    speech = tree.media.is_sound
    suffixes = SIDECAR_SUFFIXES if speech else CAPTION_SUFFIXES
    texts = {printable(name).lower(): name for name in tree.names if name.lower().endswith(suffixes)}
    exact = set(texts.values()) | {name for name in tree.names if name.endswith(suffixes)}
    pairs, claimed = {}, set()
    for name in filter(is_media, tree.names if texts else []):
        wanted = [stem + suffix for stem in (name, without_media_suffix(name)) for suffix in suffixes]
        found = [text for each in wanted if (text := each if each in exact else texts.get(printable(each).lower()))]
        claimed.update(found)
        if found and tree.media.holds(name):
            pairs[name] = list({_is_json(each): each for each in reversed(found)}.values())  # the first of each form
    if not pairs:
        return None
    folders = set(map(posixpath.dirname, pairs))
    orphans = [
        name
        for name in sorted(exact - claimed)
        if posixpath.dirname(name) in folders and not _PAPERWORK.match(posixpath.basename(name).lower())
        if not _is_json(name)
    ]
    taken = list(pairs) if speech else tree.media_names

    def rows() -> Iterator[ListedRow]:
        tree.fetch([sidecar for each in pairs.values() for sidecar in each] if whole else [])
        for name in taken:
            where = tree.describe(pairs.get(name, [name])[0])
            values = {key: value for each in pairs.get(name, []) for key, value in _read_sidecar(tree, each).items()}
            key, metadata = ChosenColumns.among(values, columns, where).apply(values, where) if values else (None, {})
            yield ListedRow(where, name, metadata, key=key, split=tree.split_of(name))
        for name in orphans:
            absent = posixpath.splitext(name)[0]
            absent += "" if is_media(absent) else posixpath.splitext(next(iter(pairs)))[1]
            yield ListedRow(tree.describe(name), absent, content=_MISSING, split=tree.split_of(name))

    skipped = Counter(no_row=len(tree.media_names) - len(taken), other_media=len(tree.other_media))
    return Layout(f"a {'transcript' if speech else 'caption'} beside each file", rows(), skipped)


def warn_of_unread_text(tree: Tree) -> None:
    """For a layout that reads no table or transcript of the source, lest they go missing unnoticed."""
    for name in tree.names:
        if suffix_of(name) in _TEXT_SUFFIXES and not _PAPERWORK.match(posixpath.basename(name).lower()):
            advice = "prebake reads a metadata.csv, a table named in `path`, or a .txt beside each loose file"
            log.warning("%s is not read. For transcripts, %s.", tree.describe(name), advice)
            return


def _is_json(name: str) -> bool:
    return suffix_of(name) == ".json"


def _read_sidecar(tree: Tree, name: str) -> dict[str, Any]:
    text = decode_text(tree.read(name), where := tree.describe(name))
    value = parse_json(text, where) if _is_json(name) and text.strip() else text.strip("\n")
    return value if isinstance(value, dict) else {"text": value}


def bare_files(tree: Tree, names: list[str], columns: Columns, others: int = 0) -> Layout:
    ChosenColumns.among([], columns, f"{tree.describe()}, with no table,")
    rows = (ListedRow(tree.describe(name), name, split=tree.split_of(name)) for name in names)
    return Layout(f"{tree.media.file_word} files", rows, Counter(other_media=others))
