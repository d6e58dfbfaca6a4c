"""Immutable segments that map (fingerprint, digest) to a feature's columns, or to a lasting reject."""

import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prebake.console import log
from prebake.errors import Reject, TerminalError
from prebake.store import atomic
from prebake.store.digests import Digest
from prebake.store.formats import is_damage, open_table, read_table, write_table
from prebake.store.media_columns import IMAGES

SEGMENT_BYTES = 256 << 20

Row = Mapping[str, Any]  # column name to value; a list column takes a NumPy array, or an Arrow array of one row

_KEYS = pa.schema({"_digest": pa.string(), "_seconds": pa.float64(), "_bytes": pa.int64()})
_INDEX = pa.schema([*_KEYS, ("segment", pa.string()), ("group", pa.int32()), ("row", pa.int32())])
_REJECTS = pa.schema({"digest": pa.string(), "reason": pa.string(), "detail": pa.string()})


@dataclass(frozen=True)
class Cache:
    """One fingerprint's entries. Names sort by age, and the oldest entry for a digest wins."""

    folder: Path

    def index(self, writer: str = "") -> pa.Table:
        """The keys and place of every entry, or of one writer's, oldest first. Reads no feature bytes."""
        tables = [_INDEX.empty_table()]
        for path in sorted(self.folder.glob(f"rows-*{writer}.parquet")):
            with _setting_aside_if_damaged(path), open_table(path) as file:
                sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
                place = [
                    pa.repeat(path.name, sum(sizes)),
                    np.repeat(np.arange(len(sizes), dtype=np.int32), sizes),
                    np.concatenate([np.arange(size, dtype=np.int32) for size in sizes]),
                ]
                tables.append(pa.table([*file.read(_KEYS.names).columns, *place], schema=_INDEX))
        return pa.concat_tables(tables).combine_chunks()

    def rejects(self, writer: str = "") -> dict[Digest, Reject]:
        """The newest reject for each digest. One that was retried with success has a row, which wins."""
        found: dict[Digest, Reject] = {}
        for path in sorted(self.folder.glob(f"rejects-*{writer}.parquet")):
            with _setting_aside_if_damaged(path):
                found |= {row.pop("digest"): Reject(**row) for row in read_table(path).to_pylist()}
        return found

    def gather(self, entries: pa.Table) -> pa.Table:
        """The feature's columns for some rows of the index, in their order. Holds one spare row group."""
        order = pc.sort_indices(entries, [("segment", "ascending"), ("group", "ascending")])
        places = entries.select(["segment", "group", "row"]).take(order).to_pylist()
        pieces = []
        for segment, in_segment in groupby(places, lambda place: place["segment"]):
            path = self.folder / segment
            with _setting_aside_if_damaged(path), open_table(path) as file:
                for group, in_group in groupby(in_segment, lambda place: place["group"]):
                    pieces.append(_take(file.read_row_group(group), [place["row"] for place in in_group]))
            if not path.exists():
                raise TerminalError(f"The cache lost {path}. Start a new run, which computes its rows again.")
        return _take(pa.concat_tables(pieces).drop_columns(_KEYS.names), pc.sort_indices(order).to_pylist())


def _take(table: pa.Table, rows: list[int]) -> pa.Table:
    """Without a copy, where that is all of it in order."""
    return table if rows == list(range(len(table))) else table.take(rows)


@contextmanager
def _setting_aside_if_damaged(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        if not is_damage(error):
            raise
        log.warning("%s is damaged (%s), and is set aside.", path, str(error).strip())
        atomic.set_aside(path)


class SegmentWriter:
    """Collects results, and commits them when enough time has passed or enough bytes have come."""

    def __init__(self, cache: Cache, schema: pa.Schema, writer: str, checkpoint_seconds: float) -> None:
        self._folder, self._schema, self._writer = cache.folder, schema, writer
        self._checkpoint_seconds = checkpoint_seconds
        self._start()

    def add(self, digest: Digest, seconds: float, row: Row) -> None:
        columns = [_single(row[field.name], field.type) for field in self._schema]
        size = sum(column.nbytes for column in columns)
        self._rows.append(((digest, seconds, size), columns))
        self._bytes += size

    def add_reject(self, digest: Digest, reject: Reject) -> None:
        self._rejects.append({"digest": digest, "reason": reject.reason, "detail": reject.detail})

    def commit_if_due(self) -> None:
        if self._bytes >= SEGMENT_BYTES or time.monotonic() - self._started >= self._checkpoint_seconds:
            self.commit()

    def commit(self) -> None:
        rows, rejects = self._rows, self._rejects
        self._start()
        name = f"{time.time_ns():020d}-{secrets.token_hex(4)}-{self._writer}.parquet"
        if rows:
            keys = list(zip(*(keys for keys, _ in rows), strict=True))
            columns = map(_joined, zip(*(columns for _, columns in rows), strict=True))
            table = pa.table([*keys, *columns], schema=pa.schema([*_KEYS, *self._schema]))
            write_table(self._folder / f"rows-{name}", table, table["_bytes"].to_pylist())
            pa.default_memory_pool().release_unused()  # the writer's buffers are twice the largest row
        if rejects:
            write_table(self._folder / f"rejects-{name}", pa.Table.from_pylist(rejects, _REJECTS))

    def _start(self) -> None:
        self._rows: list[tuple[tuple[Any, ...], list[pa.Array]]] = []
        self._rejects: list[dict[str, str]] = []
        self._bytes = 0
        self._started = time.monotonic()


def _joined(cells: tuple[pa.Array, ...]) -> pa.Array | pa.ChunkedArray:
    """Rows of images are too large to copy."""
    return pa.chunked_array(cells) if cells[0].type == IMAGES else pa.concat_arrays(cells)


def _single(value: Any, kind: pa.DataType) -> pa.Array:
    """An array of one value. [T] and [T, D] arrays become lists with no loop in Python."""
    if isinstance(value, pa.Array):
        return value
    if not (isinstance(value, np.ndarray) and pa.types.is_list(kind)):
        return pa.array([value], kind)
    items = pa.array(value.reshape(-1))
    if value.ndim == 2:
        items = pa.FixedSizeListArray.from_arrays(items, value.shape[1])
    return pa.ListArray.from_arrays([0, len(value)], items).cast(kind)
