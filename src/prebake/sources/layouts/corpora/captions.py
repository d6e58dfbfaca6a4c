"""Several captions for one picture make one sample: the first is its `text`, and `captions` has them all."""

from collections import defaultdict
from dataclasses import replace

from prebake.guesses import Guess, shown
from prebake.sources.columns import TEXT_NAMES, Columns, plain_name
from prebake.sources.reading import Reading
from prebake.sources.rows import ListedRow
from prebake.sources.tables.records import Table, TableRecord


def with_a_row_for_each_text(table: Table, columns: Columns) -> Table:
    words = {plain_name(columns.text)} if columns.text else set().union(*TEXT_NAMES)
    names = [name for name in table.columns if plain_name(name) in words]
    if len(names) != 1 or not any(isinstance(values.get(names[0]), list) for _, values in table.records):
        return table
    records: list[TableRecord] = []
    for place, values in table.records:
        texts = text if isinstance(text := values.get(names[0]), list) else [text]
        records += [(place, values | {names[0]: each}) for each in texts or [None]]
    return replace(table, records=records)


def one_row_for_each_picture(rows: list[ListedRow], reading: Reading, only_lists: bool) -> list[ListedRow]:
    """Parts of a video, and rows with ids of their own, stay apart. So do rows of sound that were not one list."""
    alike = defaultdict(list)
    for number, row in enumerate(rows):
        sample = (row.key, row.name, row.split, only_lists and row.place)
        alike[number if row.span or row.likely_span else sample].append(row)
    groups = [(own, [row.metadata.get("text") for row in own]) for own in alike.values()]
    several = next((own for own, texts in groups if len(set(texts)) > 1), None)
    if not several or any("captions" in row.metadata for row in rows):
        return rows
    taken = f"{shown(several[0].name)} has {len(several)} captions, so `text` is the first and `captions` has them all"
    advice = "If a column tells the captions apart, naming it in `columns.id` makes each a sample."
    reading.guess(Guess(several[0].place, taken, {}, advice), "captions")
    for own, texts in groups:
        captions = list(filter(None, texts))
        own[0].metadata |= {"text": next(iter(captions), None), "captions": captions or None}
    return [own[0] for own, _ in groups]
