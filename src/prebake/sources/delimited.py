"""Tables of comma, semicolon, tab or pipe separated text, as people save and type them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from prebake.errors import TerminalError
from prebake.media.kinds import is_media
from prebake.sources.columns import plain_name
from prebake.sources.rows import Untyped

DELIMITERS = "\t|;,"
HEAD_LINES = 200  # the header, and a row that names a file, are looked for in these

Line = tuple[int, list[str]]  # its number, and its cells
NamesFile = Callable[[str], bool]


@dataclass(frozen=True)
class Shape:
    delimiter: str
    header: Line | None
    first_row: int  # lines above it are a title, or the header


def read_delimited(
    text: str, where: str, names_file: NamesFile, header_words: set[str]
) -> tuple[list[tuple[int, dict[str, Untyped]]], bool]:
    """Rows with their line numbers, and whether the table has LJSpeech's form: pipes and no header."""
    shape = _find_shape("\n".join(text.split("\n", HEAD_LINES)[:HEAD_LINES]), names_file, header_words)
    header = shape.header[1] if shape.header else None
    lines = [line for line in _split(text, shape.delimiter) if line[0] >= shape.first_row and line[1] != header]
    names = _header_names(header, where) if header else _default_names(lines, shape.delimiter)
    seconds = [cells[1] for _, cells in lines[:HEAD_LINES] if len(cells) > 1 and cells[1]]
    if all(cell.startswith(" ") for cell in header[1:] if cell) if header else all(c[0] == " " for c in seconds):
        trim = str.strip  # typed as `a.wav, hello`, or lined up in columns
    else:
        trim = str
    ragged = len({len(cells) for _, cells in lines}) > 1
    rows = []
    for number, cells in lines:
        extra = cells[len(names) :]
        if extra and len(names) == 2 and shape.delimiter in ",;" and (ragged or "".join(extra).strip()):
            cells = [cells[0], shape.delimiter.join(cells[1:])]  # commas in a transcript that nobody quoted
            if not names_file(cells[0]) and any(map(names_file, extra)):
                raise _too_wide(where, number, shape.delimiter, len(names))
        elif "".join(extra).strip():
            raise _too_wide(where, number, shape.delimiter, len(names))
        rows.append((number, {name: Untyped(trim(cell)) for name, cell in zip(names, cells, strict=False)}))
    unused = [n for n in names if n.startswith("column_") and not any(row.get(n, "").strip() for _, row in rows)]
    for _, row in rows if unused else []:
        for name in unused:
            row.pop(name, None)
    return rows, header is None and shape.delimiter == "|"


def _too_wide(where: str, line: int, delimiter: str, width: int) -> TerminalError:
    return TerminalError(
        f"{where}, line {line}: the row has more fields than the table's {width} columns. "
        f"Put double quotes round a field that holds {delimiter!r}."
    )


def _split(text: str, delimiter: str) -> Iterator[Line]:
    """Lines that are not blank. A field that is wholly valid CSV quoting is unquoted; any other quote is literal."""
    text += "\n"
    separator = re.escape(delimiter)
    quoted = re.compile(rf'( *)"((?:[^"]++|"")*+)" *(?=[{separator}\n])')
    bare = re.compile(rf"[^{separator}\n]*+")
    start, number = 0, 1
    while start < len(text):
        end = text.index("\n", start)
        if text.find('"', start, end) < 0:
            cells = text[start:end].split(delimiter)
        else:
            cells, end = [], start - 1
            while not cells or text[end] != "\n":
                if (match := quoted.match(text, end + 1)) and not _swallows_rows(match[2], delimiter):
                    cells.append(match[1] + match[2].replace('""', '"'))
                elif match := bare.match(text, end + 1):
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
        for cell in cells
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
            return Shape(delimiter if len(header[1]) > 1 else "\t", header, header[0] + 1)
    if choice is None:
        delimiter = max(DELIMITERS, key=lambda each: sum(len(cells) > 1 for _, cells in readings[each]))
    else:
        delimiter = DELIMITERS[choice]
    wide = [line for line in readings[delimiter] if sum(bool(cell.strip()) for cell in line[1]) > 1]
    above = [line for line in wide if line[0] < first_file]
    # Above a name with no extension may be rows whose files are missing; above one with, only a header.
    first = next((cells for number, cells in readings[delimiter] if number == first_file), [])
    if above and any(is_media(cell.strip()) for cell in first) and len(above[-1][1]) == len(first):
        return Shape(delimiter, above[-1], above[-1][0] + 1)
    has_extension = any(is_media(cell.strip()) for cell in first)
    return Shape(delimiter, None, above[0][0] if above and not has_extension else first_file if naming else 1)


def _header_names(header: list[str], where: str) -> list[str]:
    while not header[-1].strip():
        header = header[:-1]
    names = [plain_name(cell) or f"column_{number}" for number, cell in enumerate(header, 1)]
    [(name, uses)] = Counter(names).most_common(1)
    if uses > 1:
        raise TerminalError(f"{where} has {uses} columns called {name!r}. Rename or delete all but one.")
    return names


def _default_names(lines: list[Line], delimiter: str) -> list[str]:
    widths = {len(cells) for _, cells in lines} or {0}
    thirds = (cells[2] for _, cells in islice(lines, HEAD_LINES) if len(cells) > 2)
    if delimiter in ",;" and (len(widths) > 1 or any(cell.startswith(" ") for cell in thirds)):
        return ["file_name", "text"]
    names = ["file_name", "text", "normalized_text"][: 3 if delimiter == "|" else 2]
    return names + [f"column_{number + 1}" for number in range(len(names), max(widths))]
