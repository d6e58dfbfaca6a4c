"""Layouts with the media inside larger files, whose listings are remembered so that each is read once."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from prebake.console import count, progress
from prebake.errors import Reject
from prebake.media.kinds import Medium
from prebake.sources.columns import ChosenColumns, Columns
from prebake.sources.location import Location
from prebake.sources.rows import Content, Layout, ListedRow
from prebake.sources.tree import Tree
from prebake.store.digests import Digest, digest_of_values
from prebake.store.formats import open_table, unless_lost, write_table

READERS = 4
_STAMP = b"prebake.stamp"
_NO_SAMPLES = pa.schema({"sample": pa.string()})


class PackedFile(NamedTuple):
    name: str
    location: Location
    digest: Digest | None  # None if the sample has no media
    seconds: float
    values: dict[str, Any]


@dataclass(frozen=True)
class Format:
    name: str
    list: Callable[[Path, str, Columns, Medium], Iterator[pa.Table]]  # reads and hashes, a few samples at a time
    entry: Callable[[Path, dict[str, Any]], PackedFile]  # from one row of that listing


class Copy(NamedTuple):
    """Where a file is once it is fetched, and its stamp there."""

    path: Path
    stamp: str | None


def is_listed(tree: Tree, copy: Copy, columns: Columns) -> bool:
    with unless_lost(), open_table(_memory(tree, copy, columns)) as file:
        return _fits(file, copy)
    return False


def packed_layout(
    tree: Tree, files: list[str], form: Format, columns: Columns, whole: bool, listed: Mapping[str, Copy] | None = None
) -> Layout:
    """`whole` says that every row will be wanted, so that files can be fetched and read side by side.

    Files that are `listed` already are not fetched.
    """
    skipped: Counter[str] = Counter()
    listed = listed or {}

    def entries_of(name: str) -> Iterator[list[PackedFile]]:
        return _entries(tree, name, form, columns, listed.get(name))

    def rows() -> Iterator[ListedRow]:
        occurrences: Counter[str] = Counter()
        tree.fetch([name for name in files if name not in listed] if whole else [])
        for name, entries in _in_parallel(files, entries_of, form) if whole else _in_turn(files, entries_of):
            where, split = tree.describe(name), tree.split_of_table(name)
            roles = ChosenColumns.among(
                list({column: None for _, entry in entries for column in entry.values}), columns, where
            )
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
                yield ListedRow(place, entry.name, metadata, content, key or f"{digest}-{occurrences[digest]}", split)
                occurrences[digest] += 1

    return Layout(form.name, rows(), skipped)


Batches = Iterator[tuple[str, list[tuple[int, PackedFile]]]]
EntriesOf = Callable[[str], Iterator[list[PackedFile]]]


def _in_turn(files: list[str], entries_of: EntriesOf) -> Batches:
    for name in files:
        done = 0
        for entries in entries_of(name):
            yield name, list(enumerate(entries, done + 1))
            done += len(entries)


def _in_parallel(files: list[str], entries_of: EntriesOf, form: Format) -> Batches:
    def read(name: str) -> list[PackedFile]:
        return [entry for entries in entries_of(name) for entry in entries]

    pool = ThreadPoolExecutor(READERS)
    try:
        with progress(f"Listing {count(len(files), f'{form.name} file')}", len(files), "files") as advance:
            for name, entries in zip(files, pool.map(read, files), strict=True):
                if entries:
                    yield name, list(enumerate(entries, 1))
                advance(1)
    finally:
        pool.shutdown(cancel_futures=True)


def _entries(tree: Tree, name: str, form: Format, columns: Columns, copy: Copy | None) -> Iterator[list[PackedFile]]:
    copy = copy or Copy(path := tree.fetch_one(name), tree.stamp(path.stat()))
    memory = _memory(tree, copy, columns)
    known = _recall(memory, copy)
    batches = []
    for batch in (
        form.list(tree.fetch_one(name), tree.describe(name), columns, tree.media) if known is None else [known]
    ):
        batches.append(batch)
        yield [form.entry(copy.path, values) for values in batch.to_pylist()]
    if copy.stamp and known is None:
        listing = pa.concat_tables(batches or [_NO_SAMPLES.empty_table()]).combine_chunks()
        write_table(memory, listing.replace_schema_metadata({_STAMP: copy.stamp}))


def _memory(tree: Tree, copy: Copy, columns: Columns) -> Path:
    return tree.workspace.listing_memory(str(copy.path), columns.media, columns.id, tree.media.name)


def _recall(memory: Path, copy: Copy) -> pa.Table | None:
    with unless_lost(), open_table(memory) as file:
        return file.read() if _fits(file, copy) else None
    return None


def _fits(listing: pq.ParquetFile, copy: Copy) -> bool:
    return copy.stamp is not None and listing.metadata.metadata.get(_STAMP) == copy.stamp.encode()
