"""Layouts with the media inside larger files, whose listings are remembered so that each is read once."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from prebake.console import count, progress
from prebake.errors import Reject
from prebake.media.kinds import Media
from prebake.sources.columns import Columns, Roles
from prebake.sources.location import Location
from prebake.sources.rows import Content, Layout, Row
from prebake.sources.tree import Tree
from prebake.store.digests import Digest, digest_of_values
from prebake.store.formats import open_table, unless_lost, write_table

READERS = 4
_STAMP = b"prebake.stamp"


class Entry(NamedTuple):
    name: str
    location: Location
    digest: Digest | None  # None if the sample has no media
    seconds: float
    values: dict[str, Any]


@dataclass(frozen=True)
class Format:
    name: str
    list: Callable[[Path, str, Columns, Media], Iterator[pa.Table]]  # reads and hashes, a few samples at a time
    entry: Callable[[Path, dict[str, Any]], Entry]  # from one row of that listing


def packed_layout(tree: Tree, files: list[str], form: Format, columns: Columns, whole: bool) -> Layout:
    """`whole` says that every row will be wanted, so that files can be fetched and read side by side."""

    skipped: Counter[str] = Counter()

    def rows() -> Iterator[Row]:
        occurrences: Counter[str] = Counter()
        for name, entries in (_in_parallel if whole else _in_turn)(tree, files, form, columns):
            where, split = tree.describe(name), tree.split_of_table(name)
            roles = Roles.among(list({column: None for _, entry in entries for column in entry.values}), columns, where)
            for number, entry in entries:
                if tree.media.cannot_read(entry.name) if entry.digest else tree.media.is_other(entry.name):
                    skipped["other_media"] += 1
                    continue
                place = f"{where}, sample {number}"
                key, metadata = roles.apply(entry.values, place)
                digest = entry.digest or digest_of_values(entry.name, metadata)
                content: Content | Reject = Content(entry.location, digest, entry.seconds)
                if entry.digest is None:
                    content = Reject("missing_file", "the sample holds no media")
                yield Row(place, entry.name, metadata, content, key or f"{digest}-{occurrences[digest]}", split)
                occurrences[digest] += 1

    return Layout(form.name, rows(), skipped)


Batches = Iterator[tuple[str, list[tuple[int, Entry]]]]


def _in_turn(tree: Tree, files: list[str], form: Format, columns: Columns) -> Batches:
    for name in files:
        done = 0
        for entries in _entries(tree, name, form, columns):
            yield name, list(enumerate(entries, done + 1))
            done += len(entries)


def _in_parallel(tree: Tree, files: list[str], form: Format, columns: Columns) -> Batches:
    def read(name: str) -> list[Entry]:
        return [entry for entries in _entries(tree, name, form, columns) for entry in entries]

    tree.fetch(files)
    pool = ThreadPoolExecutor(READERS)
    try:
        with progress(f"Listing {count(len(files), f'{form.name} file')}", len(files), "files") as advance:
            for name, entries in zip(files, pool.map(read, files), strict=True):
                if entries:
                    yield name, list(enumerate(entries, 1))
                advance(1)
    finally:
        pool.shutdown(cancel_futures=True)


def _entries(tree: Tree, name: str, form: Format, columns: Columns) -> Iterator[list[Entry]]:
    path = tree.fetch_one(name)
    stamp = tree.stamp(path.stat())
    memory = tree.workspace.listing_memory(str(path), columns.media, columns.id, tree.media.name)
    known = _recall(memory, stamp) if stamp else None
    batches = []
    for batch in form.list(path, tree.describe(name), columns, tree.media) if known is None else [known]:
        batches.append(batch)
        yield [form.entry(path, values) for values in batch.to_pylist()]
    if stamp and batches and known is None:
        write_table(memory, pa.concat_tables(batches).combine_chunks().replace_schema_metadata({_STAMP: stamp}))


def _recall(memory: Path, stamp: str) -> pa.Table | None:
    with unless_lost(), open_table(memory) as file:
        return file.read() if file.metadata.metadata.get(_STAMP) == stamp.encode() else None
    return None
