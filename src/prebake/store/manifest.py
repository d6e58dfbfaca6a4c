"""Samples, in partitions that are read one at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from prebake.errors import TerminalError
from prebake.store import atomic
from prebake.store.formats import Document, open_table, unless_lost, write_table
from prebake.store.release import SourceRecord

LOCATION = pa.struct(
    {
        "path": pa.binary(),
        **dict.fromkeys(["member_offset", "member_size"], pa.int64()),
        "column": pa.string(),
        **dict.fromkeys(["group", "row"], pa.int32()),
        **dict.fromkeys(["offset", "duration"], pa.float64()),
        "companions": pa.list_(pa.struct({"role": pa.string(), "path": pa.binary()})),
    }
)
SAMPLES = pa.schema(
    {
        "id": pa.string(),
        "source": pa.string(),
        "split": pa.string(),
        "row_key": pa.string(),  # changes whenever the sample's row would
        "digest": pa.string(),
        "file_digest": pa.string(),  # of the whole file, for a span
        "seconds": pa.float64(),  # an estimate, for a whole file
        "location": LOCATION,
        "reason": pa.string(),  # set, with `detail`, for a reject
        "detail": pa.string(),
        "feature": pa.string(),  # the one that rejected it, unless its source did
        "dropped_by": pa.string(),  # the column of `keep_if` that left it out, or EXCLUDED or NOTHING_CUT
        "dropped_value": pa.string(),
    }
)
# After the last round is planned, there are also these.
KEY = "key:"  # and a feature's position, if it reads no media: its key in the cache
VALUE = "value:"  # and a column of `keep_if`: what was judged
OWN_TEXT = "own_text"  # where `corrections` gave text: whether the source had some too

EXCLUDED, NOTHING_CUT = "exclude", "cut"
_METADATA = "metadata:"  # before the names of its columns, which share one file with the samples'


@dataclass(frozen=True)
class Partition:
    """Some samples of one source, as two tables with the same rows."""

    samples: pa.Table
    metadata: pa.Table  # the release's own columns: `id`, then what the source carries along

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, rows: slice) -> "Partition":
        return Partition(self.samples[rows], self.metadata[rows])

    def filter(self, rows: Any) -> "Partition":
        return Partition(self.samples.filter(rows), self.metadata.filter(rows))

    def as_table(self) -> pa.Table:
        names = [*self.samples.column_names, *(_METADATA + name for name in self.metadata.column_names)]
        return pa.table([*self.samples.columns, *self.metadata.columns], names)

    @classmethod
    def joined(cls, partitions: Sequence["Partition"]) -> Self:
        samples = pa.concat_tables((each.samples for each in partitions), promote_options="permissive")
        return cls(samples, pa.concat_tables(each.metadata for each in partitions))

    @classmethod
    def of_table(cls, table: pa.Table) -> Self:
        carried = [name for name in table.column_names if name.startswith(_METADATA)]
        metadata = table.select(carried).rename_columns([name.removeprefix(_METADATA) for name in carried])
        return cls(table.drop_columns(carried), metadata)


class _Index(Document):
    sources: list[SourceRecord]
    partitions: int


@dataclass(frozen=True)
class Manifest:
    sources: list[SourceRecord]
    schema: pa.Schema  # of the metadata. A partition may lack a column, or have it in a type that casts to this
    parts: Sequence[Path | Partition]  # in order

    def partitions(self) -> Iterator[Partition]:
        return map(self.partition, range(len(self.parts)))

    def partition(self, number: int) -> Partition:
        part = self.parts[number]
        found = Partition.of_table(read_or_refuse(part)) if isinstance(part, Path) else part
        return Partition(_with_every_column(found.samples), conform(found.metadata, self.schema))

    def samples(self) -> Iterator[pa.Table]:
        """Of each partition, without reading its metadata."""
        for part in self.parts:
            yield _with_every_column(read_or_refuse(part, False) if isinstance(part, Path) else part.samples)

    def whole(self) -> Partition:
        """For a manifest that is known to be small."""
        return Partition.joined(
            list(self.partitions()) or [Partition(SAMPLES.empty_table(), self.schema.empty_table())]
        )

    def save(self, folder: Path) -> None:
        """A partition that is a file already is linked."""
        save_manifest(folder, self.schema, self.parts, self.sources)

    @classmethod
    def load(cls, folder: Path) -> Self:
        schema = read_or_refuse(folder / "columns.parquet").schema
        index = _Index.read(folder / "index.json")
        return cls(index.sources, schema, [_partition_file(folder, number) for number in range(index.partitions)])


def save_manifest(
    folder: Path, schema: pa.Schema, parts: Iterable[Path | Partition], sources: Iterable[SourceRecord]
) -> None:
    """`sources` is read once `parts` has ended."""
    atomic.remove(folder)  # what a killed attempt left
    count = 0
    for count, part in enumerate(parts, 1):
        if isinstance(part, Path):
            atomic.link_or_copy(part, _partition_file(folder, count - 1))
        else:
            write_table(_partition_file(folder, count - 1), part.as_table())
    _Index(sources=list(sources), partitions=count).write(folder / "index.json")
    write_table(folder / "columns.parquet", schema.empty_table())


def keys_of(samples: pa.Table, feature: int) -> pa.ChunkedArray:
    """In that feature's cache."""
    return samples[name if (name := f"{KEY}{feature}") in samples.column_names else "digest"]


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    columns = (
        table[each.name].cast(each.type) if each.name in table.column_names else pa.nulls(len(table), each.type)
        for each in schema
    )
    return pa.table(list(columns), schema=schema)


def read_or_refuse(path: Path, with_metadata: bool = True) -> pa.Table:
    """One of a run's tables."""
    with unless_lost(), open_table(path) as file:
        names = None if with_metadata else [name for name in file.schema_arrow.names if not name.startswith(_METADATA)]
        return file.read(names).replace_schema_metadata(None)
    raise TerminalError(f"{path} is damaged or gone. Start a new run, which keeps what was computed.")


def _with_every_column(samples: pa.Table) -> pa.Table:
    for field in (field for field in SAMPLES if field.name not in samples.column_names):
        samples = samples.append_column(field, pa.nulls(len(samples), field.type))
    return samples


def _partition_file(folder: Path, number: int) -> Path:
    return folder / f"{number:06d}.parquet"
