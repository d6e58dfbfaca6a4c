"""Whether `1.200` is a little over one, or twelve hundred."""

import re
from collections import defaultdict
from collections.abc import Collection

from prebake.guesses import Guess
from prebake.sources.reading import Reading
from prebake.sources.rows import Untyped

_GROUPED = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+")
_WITH_COMMA = re.compile(r"-?([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?")


def settle_decimals(
    rows: list[dict[str, Untyped]], prose: Collection[str], delimiter: str, reading: Reading, where: str
) -> None:
    """Rewrite numbers with decimal commas as 1234.5, if the recipe says so, or if `1.200` would else be misread."""
    if (mark := reading.told.decimal) == "." or (delimiter != ";" and not mark):
        return
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        for name, cell in row.items():
            if name not in prose and ("." in cell or "," in cell):
                values[name][cell.strip()] = None
    numeric = [name for name, cells in values.items() if all(map(_WITH_COMMA.fullmatch, cells))]
    if not mark:
        if not (grouped := [name for name in numeric if all(map(_GROUPED.fullmatch, values[name]))]):
            return
        commas = [cell for name in numeric for cell in values[name] if "," in cell]
        example, mark = next(iter(values[grouped[0]])), "," if commas else "."
        taken = f"{_with_point(example)}, as the table also has {commas[0]!r}" if commas else "a number with decimals"
        reading.guess(Guess(where, f"{example!r} in {grouped[0]!r} is {taken}", {"decimal": mark}))
    for row in rows if mark == "," else ():
        row.update({name: Untyped(_with_point(row[name])) for name in numeric if name in row})


def _with_point(number: str) -> str:
    return number.replace(".", "").replace(",", ".")
