"""Layouts in which tables name the files: media folders, LJSpeech, Common Voice and NeMo manifests."""

import posixpath
from collections.abc import Iterable, Iterator
from typing import Any

from prebake.console import log
from prebake.errors import Reject, TerminalError
from prebake.guesses import Guess, shown
from prebake.media.image import IMAGE_SUFFIXES
from prebake.media.kinds import is_media, suffix_of
from prebake.sources.columns import ChosenColumns, Columns, choose_media, find_column, plain_name
from prebake.sources.layouts.corpora import read_table
from prebake.sources.layouts.corpora.captions import one_row_for_each_picture
from prebake.sources.layouts.finder import Finder
from prebake.sources.layouts.times import apply_times, make_span
from prebake.sources.layouts.transcripts import by_label, files_beside, read_beside, read_transcript
from prebake.sources.rows import Layout, ListedRow, Untyped, drained
from prebake.sources.splits import is_subset, split_by_table
from prebake.sources.tables.headerless import names_transcripts
from prebake.sources.tables.limits import check_storable
from prebake.sources.tables.records import Table
from prebake.sources.tables.time_columns import SECONDS, TimeColumns
from prebake.sources.tree import Tree
from prebake.store.digests import digest_of_values

SAMPLE_ROWS = 200  # enough to tell which column names files


def listed_layout(tree: Tree, tables: list[str], columns: Columns, is_named: bool) -> Layout:
    """`is_named` says that the source is these tables, and not their folder."""
    finder = Finder(tree)
    tree.fetch(tables)
    kinds: dict[str, None] = {}
    rows: list[ListedRow] = []
    timed: list[tuple[TimeColumns, list[ListedRow]]] = []
    used, may_not_fit = set(tables), False
    for name in tables:
        table = read_table(tree, name, finder, columns)
        if table.records:
            media = _media_column(table, finder, columns, tree.describe(name))
            kinds[table.kind or _kind(tree, table, media, name)] = None
            may_not_fit |= table.may_not_fit
            is_nemo = (
                plain_name(media) == "audio_filepath"
                if tree.media.is_sound
                else bool(find_column("offset", table.columns))
            )
            times = TimeColumns.among(table.columns, columns, tree.reading.told, is_nemo, tree.describe(name))
            rows += (own := _rows(tree, name, table, media, finder, columns, used))
            timed += [(times, own)] if times and not table.has_spans else []
            for row in (row for row in own if table.has_spans and "start" in row.metadata):
                make_span(row, SECONDS)
                del row.metadata["start"], row.metadata["end"]
            used.update(table.also_read)
    if not rows:
        raise TerminalError(f"{tree.describe(tables[0])} has no rows. Fill it in, or delete it to take every file.")
    if not any(row.name in finder.names for row in rows):
        raise TerminalError(
            f"{rows[0].place} names {rows[0].name!r}, and neither that nor any other row's file is in "
            f"{tree.describe()}. Name the folder that holds them with `root:`, or mount its disk."
        )
    apply_times(timed, tree.reading)
    if columns.id and tree.reading.told.times is None:
        _warn_of_whole_files(rows, tree)
    if not tree.media.is_sound:
        rows = one_row_for_each_picture(rows, tree.reading)
    used.update(row.name for row in rows)
    lack_text = [] if any("text" in row.metadata for row in rows) else rows
    only_held_out = not is_named and all(tree.split_names.is_held_out(name) for name in tables)
    if lack_text or only_held_out:  # a table of speakers, or a list of names, may leave it to a file beside each clip
        beside = files_beside(tree)[0]
        rest = [
            name for name in tree.distinct_media if only_held_out and name not in used and (lack_text or name in beside)
        ]
        added = [ListedRow(tree.describe(name), name, split=tree.split_of(name)) for name in rest]
        used.update(rest, _add_transcripts(tree, lack_text + added, beside))
        rows, may_not_fit = rows + added, may_not_fit or bool(beside)
    if any(not is_media(name) for name in used.difference(tables)):
        rows = [each for row in rows for each in ([row] if row.span else by_label(row, tree))]
    skipped = tree.unused(used, media_only=is_named)
    skipped += tree.reading.skip("other_media", [row.name for row in rows if tree.media.cannot_read(row.name)])
    readable = [row for row in rows if not tree.media.cannot_read(row.name)]
    return Layout(" and ".join(kinds), readable, skipped, settle=storable if may_not_fit else iter)


def storable(rows: Iterable[ListedRow]) -> Iterator[ListedRow]:
    for row in rows:
        check_storable(None if row.content else row.metadata, row.place)
        yield row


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


def _rows(
    tree: Tree, name: str, table: Table, media: str, finder: Finder, columns: Columns, used: set[str]
) -> list[ListedRow]:
    names, where = table.columns, tree.describe(name)
    cells = [file_name_in(values.get(media)) for _, values in table.records]
    chosen = _with_a_text(table, ChosenColumns.among(names, columns, where), media, tree, where)
    in_files = chosen.text and names_transcripts(_first_cells(table, chosen.text))
    split_column = find_column("split", names)
    is_loose = split_column and tree.split_names.guessed(name) and not split_by_table(name)
    table_split = None if is_loose else tree.split_of_table(name)  # only a strict name comes before that column
    rows = []
    records, found = drained(table.records), drained(finder.resolve(cells, name))
    for (place, values), cell, (file, reject) in zip(records, cells, found, strict=True):
        values = {column: value if column == chosen.text else _tidy(value) for column, value in values.items()}
        key, metadata = chosen.apply(values, place)
        metadata.pop(media, None)
        if not cell:
            file, reject = digest_of_values(metadata)[:16], Reject("missing_file", "the row names no file")
        split = table_split
        if not (split or metadata.get(split_column or "")) and (split := tree.split_of(file)) and is_subset(split):
            split = None
        rows.append(ListedRow(place, file, metadata, reject, key, split))
    if in_files:
        _follow_paths(tree, rows, finder, name, used)
    return rows


def _first_cells(table: Table, column: str) -> list[str]:
    cells = (values.get(column) for _, values in table.records[:SAMPLE_ROWS])
    return [cell.strip() for cell in cells if isinstance(cell, str) and cell.strip()]


def _with_a_text(table: Table, chosen: ChosenColumns, media: str, tree: Tree, where: str) -> ChosenColumns:
    """Failing a column of a usual name, one that names the transcripts' files."""
    if chosen.text:
        return chosen
    others = {column: _first_cells(table, column) for column in table.columns if column not in (media, chosen.id)}
    paths = [column for column, cells in others.items() if names_transcripts(cells)]
    if len(paths) == 1 and not files_beside(tree)[0]:
        taken = f"the text is in the files that {paths[0]!r} names, such as {shown(others[paths[0]][0])}"
        tree.reading.guess(Guess(where, taken, {"columns": {"text": paths[0]}}))
        return ChosenColumns(paths[0], chosen.id)
    for column, cells in others.items():
        if 2 * sum(" " in cell or not cell.isascii() for cell in cells) > len(cells) or column in paths[1:]:
            advice = f"If it has one, name it, such as `columns: {{text: {column}}}`."
            log.warning("%s: no column is read as the transcript. %s", where, advice)
            break
    return chosen


def _follow_paths(tree: Tree, rows: list[ListedRow], finder: Finder, table: str, used: set[str]) -> None:
    """Each row's text is the name of the file that holds it."""
    naming = [row for row in rows if (row.metadata.get("text") or "").strip()]
    found = finder.resolve([row.metadata["text"] for row in naming], table)
    tree.fetch([name for name, reject in found if not reject])
    for row, (name, reject) in zip(naming, found, strict=True):
        if reject:
            row.content = row.content or Reject(reject.reason, f"for its transcript {shown(name)}, {reject.detail}")
        else:
            row.metadata |= read_transcript(tree, name)
            used.add(name)


def _add_transcripts(tree: Tree, rows: list[ListedRow], beside: dict[str, list[str]]) -> list[str]:
    tree.fetch(names := [name for row in rows for name in beside.get(row.name, [])])
    for row in rows:
        row.metadata |= read_beside(tree, beside.get(row.name, []), Columns())[1]
    return names


def _warn_of_whole_files(rows: list[ListedRow], tree: Tree) -> None:
    """With `columns.id`, parts of a file whose times go by other names would each get all of it."""
    firsts: dict[str, ListedRow] = {}
    for row in (row for row in rows if not (row.span or row.content or suffix_of(row.name) in IMAGE_SUFFIXES)):
        if firsts.setdefault(row.name, row).metadata.get("text") != row.metadata.get("text"):
            taken = f"each row of {shown(row.name)} is all of that file, though their texts differ"
            advice = "If they are parts of it, name their times with `columns: {start: ..., end: ...}` instead."
            tree.reading.guess(Guess(row.place, taken, {"times": False}, advice))
            return


def _tidy(value: Any) -> Any:
    return Untyped(value.strip()) or None if isinstance(value, Untyped) else value
