"""One schema for the metadata of all sources."""

import re
from collections import Counter
from typing import Any

import pyarrow as pa

from prebake.errors import TerminalError
from prebake.sources.columns import plain_name
from prebake.sources.rows import Untyped

# Only where the number gives the text back: `007` and `1e5` are names.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,20}|(\.[0-9]{1,20})?[eE][+-][0-9]{2})")
_NO_NUMBER = {"na", "n/a", "#n/a", "nan", "null", "none", "-"}


def merge_metadata(ids: pa.ChunkedArray, rows: dict[str, list[dict[str, Any]]]) -> pa.Table:
    """`id`, `text`, then the other columns as they first appear. A source that lacks one has nulls."""
    columns = {"id": ids}
    rows = _spelled_alike(rows)
    names = {name: None for each in rows.values() for row in each for name in row}
    for name in sorted(names, key=lambda name: name != "text"):
        values = {source: [row.get(name) for row in each] for source, each in rows.items()}
        columns[name] = _column(name, _typed(values))
    return pa.table(columns)


def _spelled_alike(rows: dict[str, list[dict[str, Any]]]) -> dict[str, list[dict[str, Any]]]:
    """One table's `Speaker` joins another's `speaker`, unless some row has both."""
    shapes = {tuple(row) for each in rows.values() for row in each}
    names = {name for shape in shapes for name in shape}
    twice = {plain for shape in shapes for plain, uses in Counter(map(plain_name, shape)).items() if uses > 1}
    spellings = Counter(map(plain_name, names))
    new = {name: plain for name in names if spellings[plain := plain_name(name)] > 1 and plain not in {*twice, "id"}}
    if not new:
        return rows
    return {
        source: [{new.get(n, n): value for n, value in row.items()} for row in each] for source, each in rows.items()
    }


def _typed(values: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Untyped text is numbers if all of it can be, and no source has real text in the column."""
    texts = [value for each in values.values() for value in each if isinstance(value, str)]
    if not texts or not all(isinstance(text, Untyped) for text in texts):
        return values
    numbers = {text for text in set(texts) if text.lower() not in _NO_NUMBER}
    if all(text.lower() in ("true", "false") for text in texts):
        meanings: dict[str, Any] = {text: text.lower() == "true" for text in texts}
    elif numbers and all(_INTEGER.fullmatch(text) or _DECIMAL.fullmatch(text) for text in numbers):
        meanings = {text: int(text) if _INTEGER.fullmatch(text) else float(text) for text in numbers}
        if len({meanings[text] for text in numbers if "." in text}) < sum("." in text for text in numbers):
            return values  # verses 1.1 and 1.10
    else:
        return values
    return {
        source: [meanings.get(value) if isinstance(value, str) else value for value in each]
        for source, each in values.items()
    }


def _column(name: str, values: dict[str, list[Any]]) -> pa.ChunkedArray:
    tables: dict[str, pa.Table] = {}
    for source, each in values.items():
        try:
            tables[source] = table = pa.table({name: pa.array([_storable(value) for value in each])})
        except (pa.ArrowException, OverflowError, UnicodeError, RecursionError) as error:
            raise TerminalError(
                f"The column {name!r} of the source {source!r} mixes types, or has a value that Parquet cannot hold "
                f"({error}). Make them the same."
            ) from None
        for other_source, other in tables.items():
            try:
                pa.concat_tables([other, table], promote_options="permissive")
            except pa.ArrowException:
                raise TerminalError(
                    f"The column {name!r} is {other[name].type} in the source {other_source!r} and {table[name].type} "
                    f"in {source!r}. Rename one of them, or make the types the same."
                ) from None
    return pa.concat_tables(tables.values(), promote_options="permissive")[name]


def _storable(value: Any) -> Any:
    """Parquet has no struct without fields."""
    if isinstance(value, dict):
        return {name: _storable(each) for name, each in value.items()} or None
    return [_storable(each) for each in value] if isinstance(value, list) else value
