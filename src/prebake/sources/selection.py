"""From a layout's rows to a source's samples: fields, filters, splits and keys, and only then hashing."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from prebake.errors import Reject, TerminalError
from prebake.media.payload import Span
from prebake.options import suggest
from prebake.sources.base import Listing, Sample, Source
from prebake.sources.columns import find_column
from prebake.sources.filters import Filter, Pattern
from prebake.sources.location import digest_of_files, digest_of_span
from prebake.sources.rows import Content, Layout, ListedRow, drained
from prebake.sources.splits import DEFAULT_SPLIT, Splitter, is_same_split, loadable_name, no_such_split
from prebake.sources.tree import Tree
from prebake.store.digests import digest_of_values
from prebake.text import printable

ROUNDING_SECONDS = 0.5  # how far a manifest's `duration` may fall short and still mean the whole file

_column_among = lru_cache(256)(find_column)


class NothingSelected(TerminalError):
    """Which a wave, that sees part of a source, may pass over."""


def select(source: Source, tree: Tree, layout: Layout, limit: int | None, origin: str) -> Listing:
    selection = _Selection(source, tree.describe(), layout.skipped)
    rows = list(islice(layout.settle(selection.distinct(selection.kept(layout.rows))), limit))
    selection.check(rows)
    for row in rows:
        row.place = ""  # no message needs it now, and hashing needs the memory
    files = list(dict.fromkeys(name for row in rows if row.content is None for name in row.files))
    hashed = dict(zip(files, tree.inspect(files), strict=True))
    if any(row.span for row in rows):  # a file's spans go together and in order, so that one pass reads them
        order = {name: position for position, name in enumerate(files)}
        rows.sort(key=lambda row: (order.get(row.name, len(order)), row.span.offset if row.span else 0))
    samples = (_sample(row, row.content or _content(row, hashed, tree)) for row in drained(rows))
    return Listing(origin, printable(layout.name), samples, +selection.skipped)


class _Selection:
    def __init__(self, source: Source, where: str, skipped: Counter[str]) -> None:
        self.source, self.where, self.skipped = source, where, skipped
        self.pattern = Pattern.parse(source.fields) if source.fields else None
        self.filter = Filter(source.where)
        self.splitter = Splitter(source.splits or {})
        self.splits: set[str] = set()
        self.columns: dict[str, None] = {}
        self.found: dict[str, bool] = {}  # for each column that a setting names, whether any row has it
        self.misfit: str | None = None
        self.fitted = False

    def kept(self, rows: Iterable[ListedRow]) -> Iterator[ListedRow]:
        for row in rows:
            split = self._own_split(row)
            self.splits.add(split)
            if self.source.split and not is_same_split(split, self.source.split):
                self.skipped["other_split"] += 1
                continue
            if not (self._add_metadata(row) and (self.source.where or self.source.splits)):
                row.split = loadable_name(split)
                yield row
                continue
            lookup = partial(self._lookup, row)
            if not self.filter.holds(lookup, row.place):
                self.skipped["where"] += 1
            elif (assigned := self.splitter.assign(lookup, split, row.place)) is None:
                self.skipped["no_split"] += 1
            else:
                row.split = loadable_name(assigned)
                yield row

    def _own_split(self, row: ListedRow) -> str:
        if row.split is None and (column := _column_among("split", tuple(row.metadata))):
            value = row.metadata.pop(column)
            return DEFAULT_SPLIT if value is None else str(value).strip() or DEFAULT_SPLIT
        return row.split or DEFAULT_SPLIT

    def _add_metadata(self, row: ListedRow) -> bool:
        """False if the row's name does not fit `fields`, so that no filter can judge it."""
        name = printable(row.name)
        if row.key is not None and name:
            row.metadata.setdefault("file_name", name)
        fields = self.pattern.fields(name) if self.pattern else {}
        row.metadata |= (fields or {}) | self.source.constants
        self.columns.update(dict.fromkeys(row.metadata))
        if fields is None:
            self.misfit = self.misfit or name
            row.content = row.content if isinstance(row.content, Reject) else _MISFIT
        self.fitted |= fields is not None
        return fields is not None

    def _lookup(self, row: ListedRow, wanted: str) -> Any:
        column = _column_among(wanted, tuple(row.metadata))
        own = {"id": _key(row), "file_name": printable(row.name)} if column is None else {}
        self.found[wanted] = self.found.get(wanted) or column is not None or wanted in own
        return own.get(wanted) if column is None else row.metadata[column]

    def distinct(self, rows: Iterable[ListedRow]) -> Iterator[ListedRow]:
        seen: dict[str, ListedRow] = {}
        for row in rows:
            first = seen.setdefault(_key(row), row)
            if first is row:
                yield row
            elif _substance(first) == _substance(row):
                self.skipped["repeated_row"] += 1
            else:
                raise TerminalError(
                    f"{first.place} and {row.place} differ, and both would have the id "
                    f"{self.source.label}/{_key(row)}. Delete one, or name a column of distinct values in `columns.id`."
                )

    def check(self, rows: list[ListedRow]) -> None:
        if self.source.split and not any(is_same_split(split, self.source.split) for split in self.splits):
            raise NothingSelected(no_such_split(self.where, self.source.split, self.splits))
        if self.misfit is not None and not self.fitted:
            raise TerminalError(
                f"{self.where}: no file's name fits `fields: {self.source.fields}`; one is {self.misfit!r}. "
                "Correct the pattern."
            )
        for column in (column for column, found in self.found.items() if not found):
            raise TerminalError(
                f"{self.where} has no column {column!r}, which `where` or `splits` names. "
                f"{suggest(column, {*self.columns, 'file_name'})} `fields` and `constants` can add one."
            )
        if not rows:
            left_out = self.skipped["where"] + self.skipped["no_split"]
            cause = f"`where` and `splits` leave out all {left_out:,}. Loosen them" if left_out else "Correct its path"
            if not left_out and self.skipped["other_media"]:
                cause = "Its media are of a kind that the recipe's features do not read. Correct one or the other"
            raise NothingSelected(f"The source {self.where} has no samples. {cause}.")


_MISFIT = Reject("name_mismatch", "the file's name does not fit the source's `fields`")


def _key(row: ListedRow) -> str:
    key = printable(row.key or row.name)
    return f"{key}#{row.span.offset}-{row.span.duration or 'end'}" if row.span else key


def _substance(row: ListedRow) -> str:
    media = row.content.digest if isinstance(row.content, Content) else row.name
    return digest_of_values(media, row.metadata, row.split)


def _content(row: ListedRow, hashed: dict[str, Content | Reject], tree: Tree) -> Content | Reject:
    if not row.companions:
        return hashed[row.name]
    found = {}
    for name in row.files:
        if isinstance(content := hashed[name], Reject):
            return Reject(content.reason, f"{printable(name)}: {content.detail}")
        found[name] = content
    own, others = found[row.name], {role: found[name] for role, name in row.companions.items()}
    return Content(
        replace(own.location, companions={role: each.location.path for role, each in others.items()}),
        digest_of_files(own.digest, {role: each.digest for role, each in others.items()}),
        max((each.seconds for name, each in found.items() if tree.media.holds(name)), default=0),
    )


def _sample(row: ListedRow, content: Content | Reject) -> Sample:
    if isinstance(content, Content):
        if row.at_most and content.seconds > row.at_most + ROUNDING_SECONDS:
            row.span = Span(0.0, row.at_most)
        if span := row.span:
            seconds = span.duration or max(content.seconds - span.offset, 0)
            digest = digest_of_span(content.digest, span)
            content = Content(replace(content.location, span=span), digest, seconds, content.digest)
    return Sample(_key(row), content, row.metadata, row.split or DEFAULT_SPLIT)
