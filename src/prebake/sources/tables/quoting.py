"""Lines of separated text, cut into cells."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from typing import Protocol

from prebake.sources.tables.limits import MAX_COLUMNS

NumberedLine = tuple[int, list[str]]  # its number, and its cells


class Files(Protocol):
    """Those that a table's rows may name."""

    def names_file(self, cell: str) -> bool:
        """Whether it looks like the name of one, which may be gone."""

    def has(self, cell: str) -> bool: ...


def split_lines(text: str, delimiter: str, files: Files, stray: Callable[[int], object] = id) -> Iterator[NumberedLine]:
    """Lines that are not blank. A field that is wholly valid CSV quoting is unquoted; any other quote is literal.

    So are two quotes round what are plainly other rows, and `stray` is given the line of the first.
    Whatever follows the last column that a table may have is left as one cell.
    """
    text += "\n"
    separator = re.escape(delimiter)
    quoted = re.compile(rf'( *)"((?:[^"]++|"")*+)" *(?=[{separator}\n])')
    bare = re.compile(rf"[^{separator}\n]*+")
    rest = re.compile(".*")
    is_file = files.has if delimiter in ",;" else files.names_file  # writers of tabs and pipes seldom quote
    mentions = cache(lambda: Counter(filter(is_file, re.split(rf'[{separator}\n"]', text))))

    def holds_rows(field: re.Match[str]) -> bool:
        """A row names a file that no other does, and goes on with no space, as prose would have."""
        later = (line.split(delimiter) for line in field[2].split("\n")[1:])
        pairs = (pair for cells in later for pair in pairwise(cells))
        return any(is_file(cell) and (field[1] or after[:1] != " ") and mentions()[cell] < 2 for cell, after in pairs)

    start, number = 0, 1
    while start < len(text):
        end = text.index("\n", start)
        if text.find('"', start, end) < 0:
            cells = text[start:end].split(delimiter, MAX_COLUMNS)
        else:
            cells, end = [], start - 1
            while not cells or text[end] != "\n":
                room = len(cells) < MAX_COLUMNS
                match = quoted.match(text, end + 1) if room else None
                if match and "\n" in match[2] and holds_rows(match):
                    match = None
                    stray(number)
                if match:
                    cells.append(match[1] + match[2].replace('""', '"'))
                elif match := (bare if room else rest).match(text, end + 1):
                    cells.append(match[0])
                end = match.end() if match else end
        if "".join(cells).strip():
            yield number, cells
        number += text.count("\n", start, end + 1)
        start = end + 1
