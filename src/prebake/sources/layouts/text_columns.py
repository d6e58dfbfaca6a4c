"""A table's column of text, where that has no usual name, or names the files that hold the text."""

import posixpath
from collections import defaultdict

from prebake.console import log
from prebake.errors import Reject
from prebake.guesses import Guess, as_typed, shown
from prebake.sources.columns import ChosenColumns, plain_name
from prebake.sources.layouts.finder import Finder
from prebake.sources.layouts.transcripts import files_beside, read_transcript
from prebake.sources.rows import ListedRow
from prebake.sources.tables.headerless import names_transcripts
from prebake.sources.tables.records import SAMPLE_ROWS, Table
from prebake.sources.tree import Tree


def with_a_text(table: Table, chosen: ChosenColumns, media: str, tree: Tree, where: str) -> tuple[ChosenColumns, bool]:
    """And whether the text is in files that the column names."""
    if chosen.text:
        return chosen, _names_files(_first_cells(table, chosen.text), tree)
    others = {column: _first_cells(table, column) for column in table.columns if column not in (media, chosen.id)}
    paths = [column for column, cells in others.items() if _names_files(cells, tree)]
    if len(paths) == 1 and not files_beside(tree)[0]:
        taken = f"the text is in the files that {paths[0]!r} names, such as {shown(others[paths[0]][0])}"
        tree.reading.guess(Guess(where, taken, {"columns": {"text": paths[0]}}))
        return ChosenColumns(paths[0], chosen.id), True
    for column, cells in others.items():
        is_prose = 2 * sum(" " in cell or not cell.isascii() for cell in cells) > len(cells)
        if (is_prose and plain_name(column) != "split") or column in paths[1:]:
            advice = f"If it has one, name it, such as `{as_typed({'columns': {'text': column}})}`."
            log.warning("%s: no column is read as the transcript. %s", where, advice)
            break
    return chosen, False


def follow_paths(tree: Tree, rows: list[ListedRow], finder: Finder, table: str, used: set[str]) -> None:
    """Each row's text is the name of the file that holds it. A bare name may be anywhere, if only one file has it."""
    naming = [row for row in rows if (row.metadata.get("text") or "").strip()]
    cells, called = [row.metadata["text"].strip() for row in naming], defaultdict(list)
    for name in tree.names:
        called[posixpath.basename(name)].append(name)
    found = [
        (called[cell][0], None) if reject and len(called[cell]) == 1 else (name, reject)
        for cell, (name, reject) in zip(cells, finder.resolve(cells, table), strict=True)
    ]
    tree.fetch([name for name, reject in found if not reject])
    for row, (name, reject) in zip(naming, found, strict=True):
        if reject:
            row.content = row.content or Reject(reject.reason, f"for its transcript {shown(name)}, {reject.detail}")
        else:
            row.metadata |= read_transcript(tree, name)
            used.add(name)


def _names_files(cells: list[str], tree: Tree) -> bool:
    """Someone may have said `notes.txt`, if the source has no such file."""
    if not names_transcripts(cells):
        return False
    return any("/" in cell or "\\" in cell for cell in cells) or bool({*cells} & {*map(posixpath.basename, tree.names)})


def _first_cells(table: Table, column: str) -> list[str]:
    cells = (values.get(column) for _, values in table.records[:SAMPLE_ROWS])
    firsts = (cell[0] if cell and isinstance(cell, list) else cell for cell in cells)
    return [cell.strip() for cell in firsts if isinstance(cell, str) and cell.strip()]
