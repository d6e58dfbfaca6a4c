"""Where a sample's bytes are."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import pyarrow as pa

from prebake.media.payload import Span
from prebake.store.digests import Digest, digest_of_values

MOST_HELD_BYTES = 16 << 20  # of a file; a larger one is decoded from the disk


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
