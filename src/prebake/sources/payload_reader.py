"""How precompute gets a sample's bytes back, and knows that they are the manifest's."""

import os
import stat
import threading
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from prebake.errors import Reject
from prebake.media.extent import Extent
from prebake.media.payload import Once, Payload, Value
from prebake.sources.location import (
    MOST_HELD_BYTES,
    Cell,
    Location,
    digest_of_files,
    digest_of_span,
    media_bytes,
    renewed,
)
from prebake.store.digests import Digest, digest_of, digest_of_stream
from prebake.store.formats import is_damage, open_for_arrow

UNITS_HELD = 3  # threads straddle the end of one unit and the start of the next
DIGESTS_HELD = 4096  # of large files, whose spans may come back after others

Memory = Callable[[Hashable], Once[Any]]


class PayloadReader:
    """Reads one shard's samples, roughly in source order, from several threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._groups, self._files, self._digests = _memory(UNITS_HELD), _memory(UNITS_HELD), _memory(DIGESTS_HELD)

    def read(self, location: Location, expected: Digest) -> Payload:
        try:
            payload, digest = self._read(location)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            raise Reject("source_changed", "the file went away after the run was planned") from None
        if digest_of_span(digest, location.span) != expected != digest_of_span(renewed(digest), location.span):
            raise _changed()
        return replace(payload, span=location.span)

    def _read(self, location: Location) -> tuple[Payload, Digest]:
        if location.companions:
            return self._read_several(location.path, location.companions)
        if location.span:  # a file's spans share its bytes, and its decoder
            whole = (location.path, location.member, location.cell)
            return self._shared(self._files, whole, lambda: self._read_whole(location, MOST_HELD_BYTES))
        return self._read_whole(location, MOST_HELD_BYTES)

    def _read_several(self, path: str, companions: dict[str, str]) -> tuple[Payload, Digest]:
        most = MOST_HELD_BYTES // len(companions)
        payload, digest = self._read_whole(Location(path), MOST_HELD_BYTES)
        others = {role: self._read_whole(Location(each), most) for role, each in companions.items()}
        payload = replace(payload, companions={role: each for role, (each, _) in others.items()})
        return payload, digest_of_files(digest, {role: each for role, (_, each) in others.items()})

    def _read_whole(self, location: Location, most: int) -> tuple[Payload, Digest]:
        if not stat.S_ISREG(os.stat(location.path).st_mode):  # opening a FIFO would wait for ever
            raise _changed()
        if cell := location.cell:
            unit = (location.path, cell.column, cell.group)
            group = self._shared(self._groups, unit, lambda: _read_group(location.path, cell))
            return _hashed((cell.row < len(group) and group[cell.row].as_py()) or b"")
        if (extent := Extent.of(location.path, *location.member or ())).size > most:
            return Payload(b"", extent=extent), self._shared(self._digests, extent, lambda: _digest_of(extent))
        return _hashed(_read_file(location))

    def _shared(self, memory: Memory, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            once: Once[Value] = memory(key)
        return once.get(make)


def _memory(size: int) -> Memory:
    return lru_cache(size)(lambda _: Once())


def _digest_of(extent: Extent) -> Digest:
    with extent.open() as file:
        return digest_of_stream(file)


def _changed() -> Reject:
    return Reject("source_changed", "the file changed after the run was planned")


def _hashed(data: bytes) -> tuple[Payload, Digest]:
    return Payload(data), digest_of(data)


def _read_file(location: Location) -> bytes:
    offset, size = location.member or (0, -1)
    with open(location.path, "rb") as file:
        file.seek(offset)
        return file.read(size)


def _read_group(path: str, cell: Cell) -> pa.ChunkedArray:
    try:
        with open_for_arrow(path) as stream, pq.ParquetFile(stream, pre_buffer=False) as file:
            if cell.group >= file.num_row_groups or cell.column not in file.schema_arrow.names:
                raise _changed()
            return media_bytes(file.read_row_group(cell.group, [cell.column])[cell.column])
    except (OSError, pa.ArrowInvalid) as error:
        if is_damage(error):
            raise _changed() from None
        raise
