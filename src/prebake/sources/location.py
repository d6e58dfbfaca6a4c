"""Where a sample's bytes are, and how precompute gets them back."""

import json
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq

from prebake.errors import Reject
from prebake.media.extent import Extent
from prebake.media.kinds import AUDIO, Media
from prebake.media.payload import Once, Payload, Span
from prebake.store.digests import Digest, digest_of, digest_of_stream, digest_of_values
from prebake.store.formats import is_damage

UNITS_HELD = 3  # threads straddle the end of one unit and the start of the next
MOST_HELD_BYTES = 16 << 20  # of a video; a larger one is decoded from the disk
MOST_HELD_AUDIO_BYTES = 256 << 20  # a larger file's header is checked before it is read


class Member(NamedTuple):
    """Bytes within a tar."""

    offset: int
    size: int


class Cell(NamedTuple):
    """A value within a Parquet file."""

    column: str
    group: int
    row: int


@dataclass(frozen=True, slots=True)
class Location:
    path: str
    member: Member | None = None
    cell: Cell | None = None
    span: Span | None = None
    companions: dict[str, str] | None = None  # paths by role, for a sample of several files

    @property
    def unit(self) -> str:
        """Samples with one unit are cheapest to read together, so planning keeps them in one shard."""
        return f"{self.path}#{self.cell.column}#{self.cell.group}" if self.cell else self.path

    @property
    def files(self) -> list[str]:
        return [self.path, *(self.companions or {}).values()]

    def dumps(self) -> str:
        return json.dumps({name: value for name in self.__slots__ if (value := getattr(self, name))})

    @classmethod
    def loads(cls, text: str) -> Self:
        fields = json.loads(text)
        kinds: dict[str, Any] = {"member": Member, "cell": Cell, "span": Span}
        path, companions = fields.pop("path"), fields.pop("companions", None)
        return cls(path, companions=companions, **{name: kinds[name](*value) for name, value in fields.items()})


def digest_of_span(file: Digest, span: Span | None) -> Digest:
    return digest_of_values(file, *span) if span else file


def digest_of_files(file: Digest, companions: dict[str, Digest]) -> Digest:
    return digest_of_values(file, companions) if companions else file


def media_bytes(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Of a binary column, or of the `bytes` and `path` pairs that `datasets` writes."""
    return column.flatten()[column.type.get_field_index("bytes")] if pa.types.is_struct(column.type) else column


class PayloadReader:
    """Reads one shard's samples, roughly in source order, from several threads."""

    def __init__(self, media: Media = AUDIO) -> None:
        self._seeks = media is not AUDIO
        self._lock = threading.Lock()
        self._held: Callable[[str], Once[Any]] = lru_cache(UNITS_HELD)(lambda _: Once())

    def read(self, location: Location, expected: Digest) -> Payload:
        try:
            payload, digest = self._read(location)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            raise Reject("source_changed", "the file went away after the run was planned") from None
        if digest_of_span(digest, location.span) != expected:
            raise _changed()
        return replace(payload, span=location.span)

    def _read(self, location: Location) -> tuple[Payload, Digest]:
        if cell := location.cell:
            group = self._shared(location, lambda: _read_group(location.path, cell))
            return _hashed((cell.row < len(group) and group[cell.row].as_py()) or b"")
        if location.companions:
            return self._read_several(location.path, location.companions)
        if location.span:
            whole: tuple[Payload, Digest] = self._shared(location, lambda: self._read_whole(location))
            return whole
        return self._read_whole(location)

    def _read_several(self, path: str, companions: dict[str, str]) -> tuple[Payload, Digest]:
        most = MOST_HELD_BYTES // len(companions)
        payload, digest = self._read_whole(Location(path))
        others = {role: self._read_whole(Location(each), most) for role, each in companions.items()}
        payload = replace(payload, companions={role: each for role, (each, _) in others.items()})
        return payload, digest_of_files(digest, {role: each for role, (_, each) in others.items()})

    def _read_whole(self, location: Location, most: float | None = None) -> tuple[Payload, Digest]:
        if most is None:  # the spans of an audio file share its bytes
            most = MOST_HELD_BYTES if self._seeks else math.inf if location.span else MOST_HELD_AUDIO_BYTES
        if (extent := Extent.of(location.path, *location.member or ())).size > most:
            with extent.open() as file:
                return Payload(b"", extent=extent), digest_of_stream(file)
        return _hashed(_read_file(location))

    def _shared(self, location: Location, make: Callable[[], Any]) -> Any:
        with self._lock:
            once = self._held(location.unit)
        return once.get(make)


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
        with open(path, "rb") as stream, pq.ParquetFile(stream) as file:
            if cell.group >= file.num_row_groups or cell.column not in file.schema_arrow.names:
                raise _changed()
            return media_bytes(file.read_row_group(cell.group, [cell.column])[cell.column])
    except (OSError, pa.ArrowInvalid) as error:
        if is_damage(error):
            raise _changed() from None
        raise
