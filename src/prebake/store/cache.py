"""Immutable segments that map (fingerprint, digest) to a feature's columns, or to a lasting reject."""

import fnmatch
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from prebake.console import log
from prebake.errors import CacheLost, Reject, TransientError
from prebake.store import atomic
from prebake.store.cells import Cell, column_of, hold
from prebake.store.digests import Digest
from prebake.store.formats import is_damage, open_table, read_table, unless_lost, write_table

SEGMENT_BYTES = 256 << 20
_CELL_OVERHEAD_BYTES = 200  # in memory, until the commit

Kind = Literal["rows", "rejects"]
Row = Mapping[str, Any]  # column name to value; a list column takes a NumPy array, or an Arrow array of one row

_KEYS = pa.schema({"_digest": pa.string(), "_seconds": pa.float64(), "_bytes": pa.int64()})
_INDEX = pa.schema([*_KEYS, ("segment", pa.string()), ("group", pa.int32()), ("row", pa.int32())])
_UNREADABLE = (OSError, pa.ArrowInvalid)
_REJECTS = pa.schema({"digest": pa.string(), "reason": pa.string(), "detail": pa.string()})


@dataclass(frozen=True)
class Cache:
    """One fingerprint's entries. Names sort by age, and the oldest entry for a digest wins.

    Compaction may move an entry at any time. It writes the new segment first, so a reader that misses one looks again.
    """

    folder: Path

    def index(self, writer: str = "") -> pa.Table:
        """The keys and place of every entry, or of one writer's, oldest first. Reads no feature bytes."""
        return pa.concat_tables([_INDEX.empty_table(), *self._read_all("rows", writer, _index_of)]).combine_chunks()

    def rejects(self, writer: str = "") -> dict[Digest, Reject]:
        """The newest reject for each digest. One that was retried with success has a row, which wins."""
        tables = self._read_all("rejects", writer, read_table)
        return {row.pop("digest"): Reject(**row) for table in tables for row in table.to_pylist()}

    def gather(self, entries: pa.Table) -> pa.Table:
        """The feature's columns for some rows of the index, in their order."""
        return self.read(entries).drop_columns(_KEYS.names)

    def read(self, entries: pa.Table) -> pa.Table:
        """Like `gather`, with the keys."""
        while True:
            try:
                return self._read_at(entries)
            except _UNREADABLE as error:
                if is_damage(error):
                    if not self._scrub():  # all of it, or each damaged segment would cost a run of its own
                        raise TransientError(f"{self.folder} could not be read ({error}). Try again.") from None
                elif not isinstance(error, FileNotFoundError):
                    raise
            index = self.index()
            places = pc.index_in(entries["_digest"], index["_digest"].combine_chunks())
            if places.null_count:
                raise CacheLost(f"The cache {self.folder} has lost rows. Start a new run, which computes them again.")
            entries = index.take(places)

    def segments(self, kind: Kind, writer: str = "") -> list[Path]:
        if not self.folder.is_dir():
            return []
        with self._still():
            names = os.listdir(self.folder)
        return [self.folder / name for name in sorted(fnmatch.filter(names, f"{kind}-*{writer}.parquet"))]

    def remove(self, segments: Iterable[Path]) -> None:
        with self._still():
            for path in segments:
                atomic.remove(path)

    def _still(self) -> AbstractContextManager[bool]:
        """A listing that overlapped a compaction could miss both the old segment and the new."""
        return atomic.locked(self.folder / ".list.lock")

    def _read_all(self, kind: Kind, writer: str, read: Callable[[Path], pa.Table]) -> list[pa.Table]:
        tables: dict[Path, pa.Table] = {}
        while True:
            paths = self.segments(kind, writer)
            for path in (path for path in paths if path not in tables):
                with _salvaging(path):
                    tables[path] = read(path)
            if all(path in tables for path in paths):
                return [tables[path] for path in paths]

    def _read_at(self, entries: pa.Table) -> pa.Table:
        """Holds one spare row group."""
        order = pc.sort_indices(entries, [("segment", "ascending"), ("group", "ascending")])
        places = entries.select(["segment", "group", "row"]).take(order)
        groups = places.group_by(["segment", "group"], use_threads=False).aggregate([("row", "list")])
        groups = groups.sort_by([("segment", "ascending"), ("group", "ascending")])
        wanted = zip(groups["segment"].to_pylist(), groups["group"].to_pylist(), groups["row_list"], strict=True)
        pieces = []
        for segment, in_segment in groupby(wanted, itemgetter(0)):
            with open_table(self.folder / segment) as file:
                pieces += [_take(_read_group(file, group), rows.values) for _, group, rows in in_segment]
        return _take(pa.concat_tables(pieces), pc.sort_indices(order))

    def _scrub(self) -> bool:
        """Read every segment whole. Return whether any was damaged."""
        paths = self.segments("rows")
        for path in paths:
            with _salvaging(path), open_table(path) as file:
                for group in range(file.num_row_groups):
                    _read_group(file, group)
        return not all(path.exists() for path in paths)


def successor(segment: Path, writer: str | None = None) -> Path:
    """A new name with the same place in the order of age."""
    kind, age, _, rest = segment.name.split("-", 3)
    return segment.with_name(f"{kind}-{age}-{secrets.token_hex(4)}-{f'{writer}.parquet' if writer else rest}")


def write_rows(path: Path, table: pa.Table) -> None:
    write_table(path, table, table["_bytes"].to_pylist())
    pa.default_memory_pool().release_unused()  # the writer's buffers are twice the largest row


def write_rejects(path: Path, rejects: Mapping[Digest, Reject]) -> None:
    rows = [{"digest": digest, "reason": each.reason, "detail": each.detail} for digest, each in rejects.items()]
    write_table(path, pa.Table.from_pylist(rows, _REJECTS))


def _index_of(path: Path) -> pa.Table:
    with open_table(path) as file:
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        place = [
            pa.repeat(path.name, sum(sizes)),
            np.repeat(np.arange(len(sizes), dtype=np.int32), sizes),
            np.concatenate([np.arange(size, dtype=np.int32) for size in sizes]),
        ]
        return pa.table([*file.read(_KEYS.names, use_threads=False).columns, *place], schema=_INDEX)


def _read_group(file: pq.ParquetFile, group: int) -> pa.Table:
    table = file.read_row_group(group)
    if len(table) != file.metadata.row_group(group).num_rows:  # no checksum covers a page's header
        raise pa.ArrowInvalid("a page has lost its rows")
    return table


def _take(table: pa.Table, rows: pa.Array) -> pa.Table:
    """Without a copy, where that is all of it in order."""
    return table if np.array_equal(rows, np.arange(len(table))) else table.take(rows)


@contextmanager
def _salvaging(path: Path) -> Iterator[None]:
    """Leave the block if the segment is gone or damaged. A damaged one gives way to a copy of its sound row groups."""
    try:
        yield
    except _UNREADABLE as error:
        if is_damage(error):
            log.warning("%s is damaged (%s), and is set aside.", path, str(error).strip())
            if path.name.startswith("rows") and (sound := _sound_groups(path)):
                write_rows(successor(path), pa.concat_tables(sound))
        elif not isinstance(error, FileNotFoundError):
            raise
        with suppress(FileNotFoundError):
            atomic.set_aside(path)  # also a link that leads nowhere


def _sound_groups(path: Path) -> list[pa.Table]:
    groups = []
    with unless_lost(), open_table(path) as file:
        for group in range(file.num_row_groups):
            with unless_lost():
                groups.append(_read_group(file, group))
    return groups


class SegmentWriter:
    """Collects results, and commits them when enough time has passed or enough bytes have come."""

    def __init__(self, cache: Cache, schema: pa.Schema, writer: str, checkpoint_seconds: float) -> None:
        self._folder, self._schema, self._writer = cache.folder, schema, writer
        self._fields = [(field.name, field.type) for field in schema]
        self._checkpoint_seconds = checkpoint_seconds
        self._start()

    def add(self, digest: Digest, seconds: float, row: Row) -> None:
        cells = [hold(row[name], kind) for name, kind in self._fields]
        size = sum(cell.nbytes for cell in cells)
        self._rows.append(((digest, seconds, size), cells))
        self._bytes += size + _CELL_OVERHEAD_BYTES * len(cells)

    def add_reject(self, digest: Digest, reject: Reject) -> None:
        self._rejects[digest] = reject

    def commit_if_due(self) -> None:
        if self._bytes >= SEGMENT_BYTES or time.monotonic() - self._started >= self._checkpoint_seconds:
            self.commit()

    def commit(self) -> None:
        rows, rejects = self._rows, self._rejects
        self._start()
        name = f"{time.time_ns():020d}-{secrets.token_hex(4)}-{self._writer}.parquet"
        if rows:
            keys = list(zip(*(keys for keys, _ in rows), strict=True))
            columns = map(column_of, zip(*(cells for _, cells in rows), strict=True), self._schema.types)
            table = pa.table([*keys, *columns], schema=pa.schema([*_KEYS, *self._schema]))
            write_rows(self._folder / f"rows-{name}", table)
        if rejects:
            write_rejects(self._folder / f"rejects-{name}", rejects)

    def _start(self) -> None:
        self._rows: list[tuple[tuple[Any, ...], list[Cell]]] = []
        self._rejects: dict[Digest, Reject] = {}
        self._bytes = 0
        self._started = time.monotonic()
