"""How large, wide and deep a source's metadata may be. Each check comes before the work that it spares."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from prebake.errors import TerminalError
from prebake.sources.rows import ListedRow

MAX_TABLE_BYTES = 32 << 30
MAX_GZIP_RATIO = 100
MAX_ROWS = 100_000_000
MAX_COLUMNS = 16_384  # as in a spreadsheet
MAX_NESTING = 32  # `datasets` cannot open much more
_BLOCK_BYTES = 1 << 20
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")


def check_text_file(path: Path, where: str) -> None:
    check_bytes(size := path.stat().st_size, where)
    if size <= MAX_ROWS:
        return
    lines = 0
    with path.open("rb") as file:
        for block in iter(partial(file.read, _BLOCK_BYTES), b""):
            if block == bytes(_BLOCK_BYTES):
                raise TerminalError(f"{where} has a long run of NUL bytes, so it is not text. Copy it again.")
            check_rows(lines := lines + max(block.count(b"\n"), block.count(b"\r")), where)


def check_parquet(metadata: pq.FileMetaData, where: str) -> None:
    check_rows(metadata.num_rows, where)
    check_columns(metadata.num_columns, where)
    for leaf in map(metadata.schema.column, range(metadata.num_columns)):
        if leaf.path.count(".") - leaf.max_repetition_level >= MAX_NESTING:  # a list takes two steps of the path
            raise too_deep(where)


def check_bytes(size: int, where: str) -> None:
    if size > MAX_TABLE_BYTES:
        raise TerminalError(f"{where} holds over {MAX_TABLE_BYTES >> 30} GB, the limit for a table. Split it.")


def check_rows(rows: int, where: str) -> None:
    if rows > MAX_ROWS:
        raise TerminalError(f"{where} has over {MAX_ROWS:,} rows or lines, the limit for a table. Split it.")


def check_columns(columns: int, where: str) -> None:
    if columns > MAX_COLUMNS:
        raise TerminalError(
            f"{where} has over {MAX_COLUMNS:,} columns, the limit for a table; each key within a value is one too. "
            "Take out those that are not needed."
        )


class Keys:
    """Counts the keys of many rows. Each becomes a column of them all, so keys that hold data cost rows²."""

    def __init__(self, where: str) -> None:
        self._where, self._count = where, 0
        self._known: dict[str, Any] = {}

    def add(self, row: dict[str, Any]) -> None:
        self._add([row], self._known)

    def _add(self, values: Iterable[Any], known: dict[str, Any]) -> None:
        for value in values:
            if isinstance(value, list):
                self._add(value, known)
            elif isinstance(value, dict):
                for key, inner in value.items():
                    if key not in known:
                        known[key] = {}
                        self._count += 1
                        check_columns(self._count, self._where)
                    if isinstance(inner, (list, dict)):
                        self._add([inner], known[key])


def check_nesting(value: Any, where: str) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        if not (nested := [each for each in level if isinstance(each, (list, dict))]):
            return
        level = [inner for each in nested for inner in (each.values() if isinstance(each, dict) else each)]
    raise too_deep(where)


def too_deep(where: str) -> TerminalError:
    return TerminalError(f"{where}: values are nested over {MAX_NESTING} deep, which is the limit. Flatten them.")


def storable(rows: Iterable[ListedRow]) -> Iterator[ListedRow]:
    for row in rows:
        check_storable(None if row.content else row.metadata, row.place)
        yield row


def check_storable(value: Any, where: str, column: str = "") -> None:
    """JSON has room for what Parquet has not."""
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else ((column, each) for each in value):
            check_storable(name, where, column or name)
            check_storable(inner, where, column or name)
    elif isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise TerminalError(f"{where}: {column!r} has a number too large for Parquet. Put that column's in quotes.")
    elif isinstance(value, str) and (half := _HALF_A_CHARACTER.search(value)):
        raise TerminalError(
            f"{where}: {column!r} has a value that Parquet cannot hold: {half[0]!a} is half of a character, "
            "as when an emoji is cut in two. Delete it."
        )
