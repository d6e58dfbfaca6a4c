"""Layouts in which tables name the files: media folders, LJSpeech, Common Voice and NeMo manifests."""

import math
import posixpath
from collections import Counter
from typing import Any

from prebake.console import log
from prebake.errors import Reject, TerminalError
from prebake.media.kinds import Medium
from prebake.media.payload import Span
from prebake.sources.columns import ChosenColumns, Columns, ambiguous, choose_media, find_column, plain_name
from prebake.sources.layouts.finder import Finder
from prebake.sources.rows import Layout, ListedRow, Untyped, drained
from prebake.sources.splits import USUAL_SPLITS
from prebake.sources.tables.records import Table, read_metadata
from prebake.sources.tree import Tree
from prebake.store.digests import digest_of_values

SAMPLE_ROWS = 200  # enough to tell which column names files
LONGEST_SPAN = 1e7  # seconds
_STARTS = ("offset", "start", "start_time", "begin", "begin_time")


def listed_layout(tree: Tree, tables: list[str], columns: Columns) -> Layout:
    finder = Finder(tree)
    tree.fetch(tables)
    kinds: dict[str, None] = {}
    rows: list[ListedRow] = []
    for name in tables:
        table = read_metadata(tree, name, finder.names_file, columns)
        if table.records:
            media = _media_column(table, finder, columns, tree.describe(name))
            kinds[_kind(tree, table, media, name)] = None
            rows += _rows(tree, name, table, media, finder, columns)
    if not rows:
        raise TerminalError(f"{tree.describe(tables[0])} has no rows. Fill it in, or delete it to take every file.")
    if not any(row.name in finder.names for row in rows):
        raise TerminalError(
            f"{rows[0].place} names {rows[0].name!r}, and neither that nor any other row's file is in "
            f"{tree.describe()}. Name the folder that holds them with `root:`, or mount its disk."
        )
    listed = {row.name for row in rows}
    readable = [row for row in rows if not tree.media.cannot_read(row.name)]
    others = len(rows) - len(readable) + len(tree.other_media - listed)
    return Layout(" and ".join(kinds), readable, Counter(no_row=len(set(finder.media) - listed), other_media=others))


def _media_column(table: Table, finder: Finder, columns: Columns, where: str) -> str:
    def names_files(column: str) -> bool:
        cells = [cell for _, values in table.records[:SAMPLE_ROWS] if (cell := file_name_in(values.get(column)))]
        return 2 * sum(map(finder.names_file, cells)) >= len(cells) > 0

    return choose_media(table.columns, names_files, columns, where)


def _kind(tree: Tree, table: Table, media: str, name: str) -> str:
    if table.ljspeech:
        return "LJSpeech"
    if plain_name(media) == "audio_filepath":
        return "NeMo manifest"
    if {"client_id", "sentence"} <= set(table.columns):
        return "Common Voice"
    return f"{'audio ' * tree.media.is_sound}folder with {posixpath.basename(name)}"


def file_name_in(value: Any) -> str:
    value = value.get("path") if isinstance(value, dict) else value
    return str(value) if isinstance(value, str | int) and str(value).strip() else ""


def _rows(tree: Tree, name: str, table: Table, media: str, finder: Finder, columns: Columns) -> list[ListedRow]:
    names = table.columns
    roles = ChosenColumns.among(names, columns, tree.describe(name))
    spans = plain_name(media) == "audio_filepath" if tree.media.is_sound else bool(find_column("offset", names))
    offset, duration = (find_column(each, names) or each for each in ("offset", "duration"))
    cells = [file_name_in(values.get(media)) for _, values in table.records]
    _check_text(table, roles, media, columns, tree.describe(name))
    if not spans:
        _refuse_segments(table, cells, tree.describe(name), tree.media)
    table_split, split_column = tree.split_of_table(name), find_column("split", names) or "split"
    rows = []
    records, found = drained(table.records), drained(finder.resolve(cells, name))
    for (place, values), cell, (file, reject) in zip(records, cells, found, strict=True):
        values = {column: value if column == roles.text else _tidy(value) for column, value in values.items()}
        key, metadata = roles.apply(values, place)
        metadata.pop(media, None)
        if not cell:
            file, reject = digest_of_values(metadata)[:16], Reject("missing_file", "the row names no file")
        folder_split = None if metadata.get(split_column) else USUAL_SPLITS.get(tree.split_of(file) or "")
        row = ListedRow(place, file, metadata, reject, key, table_split or folder_split)
        if spans:
            _add_span(row, values.get(offset), values.get(duration))
            for column in metadata.keys() & {offset, duration}:  # as numbers, however they were written
                metadata[column] = None if metadata[column] is None else _seconds(metadata[column])
        rows.append(row)
    return rows


def _check_text(table: Table, roles: ChosenColumns, media: str, columns: Columns, where: str) -> None:
    def cells(column: str) -> list[str]:
        return [cell.strip() for _, values in table.records if isinstance(cell := values.get(column), str)]

    def is_prose(texts: list[str]) -> bool:
        return 2 * sum(" " in text or not text.isascii() for text in texts) > len(texts)

    if roles.text is None:
        if prose := [column for column in table.columns if column != media and is_prose(cells(column))]:
            advice = f"If it has one, name it, such as `columns: {{text: {prose[0]}}}`."
            log.warning("%s: no column is read as the transcript. %s", where, advice)
    elif table.ljspeech and not columns.text:
        # `name|speaker|text` has LJSpeech's form, but there the third column follows from the second.
        second, third = cells("text"), cells("normalized_text")
        shorter = 2 * sum(map(len, second)) < sum(map(len, third))
        if shorter and len(set(second)) < 0.7 * len(set(third)) and is_prose(third):
            raise ambiguous("text", ["normalized_text", "text"], f"{where}, read as file_name|text|normalized_text")


def _refuse_segments(table: Table, files: list[str], where: str, media: Medium) -> None:
    """Each row would get the whole file with the transcript of a part."""
    for column in (column for column in table.columns if plain_name(column) in _STARTS):
        starts: dict[str, str] = {}
        for (_, values), file in zip(table.records, files, strict=True):
            if file and starts.setdefault(file, start := str(values.get(column))) != start:
                raise TerminalError(
                    f"{where} lists parts of {file!r} by {column!r}, and only NeMo's columns select a time span. "
                    f"Give it the columns {'audio_filepath, ' * media.is_sound}offset and duration, in seconds."
                )


def _tidy(value: Any) -> Any:
    return Untyped(value.strip()) or None if isinstance(value, Untyped) else value


def _add_span(row: ListedRow, offset: Any, duration: Any) -> None:
    """As NeMo has it, a duration of 0 runs to the end."""
    start, length = _seconds(offset), _seconds(duration)
    if offset is None:
        row.at_most = length if length > 0 else None
    elif start >= 0 and length >= 0:
        row.span = Span(start, length or None)
    else:
        row.key = f"{row.key or row.name}#{offset}-{duration}"
        row.content = Reject("bad_span", "`offset` and `duration` must be seconds, and not negative")


def _seconds(value: Any) -> float:
    try:
        seconds = float(value or 0) + 0.0
    except (TypeError, ValueError, OverflowError):
        return math.nan
    return seconds if seconds < LONGEST_SPAN else math.nan
