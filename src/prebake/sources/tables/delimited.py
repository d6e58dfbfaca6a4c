"""Tables of comma, semicolon, tab or pipe separated text, as people save and type them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from prebake.errors import TerminalError
from prebake.media.kinds import is_media
from prebake.sources.columns import plain_name
from prebake.sources.rows import Untyped, drained
from prebake.sources.tables.limits import MAX_COLUMNS, check_columns

DELIMITERS = "\t|;,"
HEAD_LINES = 200  # the header, and a row that names a file, are looked for in these

NumberedLine = tuple[int, list[str]]  # its number, and its cells
Cells = tuple[int, dict[str, Untyped]]  # a line's number, and its cells by column
NamesFile = Callable[[str], bool]


@dataclass(frozen=True)
class Shape:
    delimiter: str
    header: list[str] | None
    first_row: int  # lines above it are a title, or the header


def read_delimited(text: str, where: str, names_file: NamesFile, header_words: set[str]) -> tuple[list[Cells], bool]:
    """The rows, and whether the table has LJSpeech's form: no header, and names with no extension or pipes."""
    shape = _find_shape("\n".join(text.split("\n", HEAD_LINES)[:HEAD_LINES]), names_file, header_words)
    delimiter, header = shape.delimiter, shape.header
    check_columns(len(header or ()), where)
    lines = [line for line in _split(text, delimiter) if line[0] >= shape.first_row and line[1] != header]
    if not lines:
        return [], False
    ljspeech = not header and (delimiter == "|" or not any(is_media(cell.strip()) for cell in lines[0][1]))
    names = _header_names(header, where) if header else _default_names(lines, delimiter, ljspeech, names_file)
    check_columns(len(names), where)
    padded = _is_padded([header] if header else [cells for _, cells in lines[:HEAD_LINES]])
    ragged = len({len(cells) for _, cells in lines}) > 1
    rows = []
    for number, cells in drained(lines):
        extra = cells[len(names) :]
        overflows = bool("".join(extra).strip())
        if len(names) == 2 and delimiter in ",;" and (overflows or (extra and ragged)) and names_file(cells[0]):
            cells = [cells[0], delimiter.join(cells[1:])]  # commas in a transcript that nobody quoted
        elif overflows:
            raise _too_wide(where, number, delimiter, len(names))
        rows.append((number, {n: Untyped(c.strip() if padded else c) for n, c in zip(names, cells, strict=False)}))
    unnamed = set(names) - set(map(plain_name, header or ["text"]))
    return _without_empty_columns(rows, unnamed), ljspeech


def _is_padded(rows: list[list[str]]) -> bool:
    """Typed as `a.wav, hello`, or lined up in columns."""
    spaced = [cells[1].startswith(" ") for cells in rows if len(cells) > 1 and cells[1]]
    return 2 * sum(spaced) > len(spaced)


def _without_empty_columns(rows: list[Cells], unnamed: set[str]) -> list[Cells]:
    """Spreadsheets save the cells that someone once clicked in."""
    empty = set(unnamed)
    for _, row in rows:
        if not empty:
            break
        empty.difference_update(name for name, cell in row.items() if cell.strip())
    return [(number, {n: c for n, c in row.items() if n not in empty}) for number, row in rows] if empty else rows


def _too_wide(where: str, line: int, delimiter: str, width: int) -> TerminalError:
    return TerminalError(
        f"{where}, line {line}: the row has more fields than the table's {width} columns. "
        f"Put double quotes round a field that holds {delimiter!r}."
    )


def _split(text: str, delimiter: str) -> Iterator[NumberedLine]:
    """Lines that are not blank. A field that is wholly valid CSV quoting is unquoted; any other quote is literal.

    Whatever follows the last column that a table may have is left as one cell.
    """
    text += "\n"
    separator = re.escape(delimiter)
    quoted = re.compile(rf'( *)"((?:[^"]++|"")*+)" *(?=[{separator}\n])')
    bare = re.compile(rf"[^{separator}\n]*+")
    rest = re.compile(".*")
    start, number = 0, 1
    while start < len(text):
        end = text.index("\n", start)
        if text.find('"', start, end) < 0:
            cells = text[start:end].split(delimiter, MAX_COLUMNS)
        else:
            cells, end = [], start - 1
            while not cells or text[end] != "\n":
                room = len(cells) < MAX_COLUMNS
                if room and (match := quoted.match(text, end + 1)) and not _swallows_rows(match[2], delimiter):
                    cells.append(match[1] + match[2].replace('""', '"'))
                elif match := (bare if room else rest).match(text, end + 1):
                    cells.append(match[0])
                end = match.end() if match else end
        if "".join(cells).strip():
            yield number, cells
        number += text.count("\n", start, end + 1)
        start = end + 1


def _swallows_rows(field: str, delimiter: str) -> bool:
    """Whether the quotes round `field` are two unmatched ones, from different rows."""
    later = field.partition("\n")[2]
    if delimiter in "\t|":
        return delimiter in later
    return any(is_media(cell.strip()) for line in later.split("\n") for cell in line.split(delimiter)[:-1])


def _find_shape(head: str, names_file: NamesFile, header_words: set[str]) -> Shape:
    readings = {delimiter: list(_split(head, delimiter)) for delimiter in DELIMITERS}
    # The right delimiter is the one that cuts a file's name out most closely.
    naming = [
        (len(cells) == 1, number, len(cell), DELIMITERS.index(delimiter))
        for delimiter, lines in readings.items()
        for number, cells in lines
        for cell in set(cells)
        if names_file(cell)
    ]
    _, first_file, _, choice = min(naming, default=(False, HEAD_LINES, 0, None))
    headers = [
        (known, len(cells) > 1, number if naming else -number, len(cells), delimiter, (number, cells))
        for delimiter, lines in readings.items()
        for number, cells in lines
        if number < first_file and (known := sum(plain_name(cell) in header_words for cell in cells))
    ]
    if headers:
        *_, delimiter, header = max(headers)
        if len(header[1]) > 1 or choice is None or min(naming)[0]:
            return Shape(delimiter if len(header[1]) > 1 else "\t", header[1], header[0] + 1)
    if choice is None:
        delimiter = max(DELIMITERS, key=lambda each: sum(len(cells) > 1 for _, cells in readings[each]))
    else:
        delimiter = DELIMITERS[choice]
    wide = [line for line in readings[delimiter] if sum(bool(cell.strip()) for cell in line[1]) > 1]
    above = [line for line in wide if line[0] < first_file]
    first = next((cells for number, cells in readings[delimiter] if number == first_file), [])
    if not any(is_media(cell.strip()) for cell in first):  # so the lines above may be rows whose files are missing
        return Shape(delimiter, None, above[0][0] if above else first_file if naming else 1)
    if above and len(above[-1][1]) == len(first):  # a header, of names that we do not know
        return Shape(delimiter, above[-1][1], above[-1][0] + 1)
    return Shape(delimiter, None, first_file)


def _header_names(header: list[str], where: str) -> list[str]:
    while not header[-1].strip():
        header = header[:-1]
    names = [plain_name(cell) or f"column_{number}" for number, cell in enumerate(header, 1)]
    [(name, uses)] = Counter(names).most_common(1)
    if uses > 1:
        raise TerminalError(f"{where} has {uses} columns called {name!r}. Rename or delete all but one.")
    return names


def _default_names(lines: list[NumberedLine], delimiter: str, ljspeech: bool, names_file: NamesFile) -> list[str]:
    """Name, then text; unless the names are plainly in another column."""
    head = [cells for _, cells in lines[:HEAD_LINES]]
    widths = {len(cells) for _, cells in lines}
    spaced = [cells for cells in head if len(cells) > 2 and cells[2].startswith(" ") and not cells[1].startswith(" ")]
    if delimiter in ",;" and (len(widths) > 1 or spaced):
        return ["file_name", "text"]
    names = ["text", "normalized_text"] if ljspeech else ["text"]
    names += [f"column_{number + 1}" for number in range(len(names) + 1, max(widths))]
    # Whole names first: a column of row numbers also names `1.wav` and `2.wav`.
    hits = _positions(head, lambda cell: is_media(cell.strip()) and names_file(cell)) or _positions(head, names_file)
    position = hits.most_common(1)[0][0] if hits and not hits[0] else 0
    if position == 1 and max(widths) > 2 and all(cells[0].strip().isdecimal() for cells in head):
        return ["column_1", "file_name", "text", *(f"column_{number + 1}" for number in range(3, max(widths)))]
    names.insert(position, "file_name")
    return names


def _positions(rows: list[list[str]], names_file: NamesFile) -> Counter[int]:
    return Counter(position for cells in rows for position, cell in enumerate(cells) if names_file(cell))
