"""Cuts a release's rows into Parquet parts, and reuses the last release's parts where no row changed."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prebake.console import count, progress
from prebake.errors import TerminalError
from prebake.media.kinds import Media
from prebake.stages.assembly.accounts import Accounts
from prebake.stages.assembly.kept_media import Clip, kept_columns, read_clips, with_clips
from prebake.store import atomic
from prebake.store.digests import Digest, digest_of_file, digest_of_values
from prebake.store.formats import cut_by_size, open_table, unless_lost, write_table
from prebake.store.media_columns import IMAGES, marked
from prebake.store.release import Part, is_present, read_release
from prebake.store.run import Run
from prebake.store.workspace import Workspace

PART_BYTES = 256 << 20  # before compression; merge holds one part at a time
GATHERED_BYTES = 32 << 20  # at a time, because putting rows in order copies them twice
MAX_SMALL_PARTS = 32

Positions = NDArray[np.intp]


@dataclass(frozen=True)
class Reusable:
    part: Part
    run: Run
    rows: Positions
    bytes: int  # before compression


@dataclass
class Piece:
    """The rows of a part that is yet to be written."""

    rows: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    clips: list[Clip] = field(default_factory=list)


def shape_key(run: Run, accounts: Accounts) -> Digest:
    """All that shapes a row beyond its own sample. Parts are shared only by releases that agree on it."""
    features = [(each.record.fingerprint, each.record.prefix) for each in run.plan.features]
    columns = [(column.name, str(column.type)) for column in accounts.metadata.schema]
    return digest_of_values(features, columns, run.plan.keep_media)


def write_parts(run: Run, accounts: Accounts, folder: Path, media: Media) -> list[Part]:
    metadata_bytes = accounts.metadata.nbytes // len(accounts.metadata)
    sizes = metadata_bytes + np.sum([each["_bytes"].to_numpy() for each in accounts.entries], axis=0)
    reusable = _reusable_parts(run, accounts, shape_key(run, accounts))
    kept: list[Reusable] = []
    fresh: dict[str, Positions] = {}
    for split in sorted(accounts.samples["split"].unique().to_pylist(), key=lambda name: (name != "train", name)):
        in_split = np.flatnonzero(pc.equal(accounts.samples["split"], split).to_numpy())
        staying = _not_compacted([each for each in reusable if each.part.split == split], len(in_split))
        covered = np.concatenate([in_split[:0], *(each.rows for each in staying)])
        fresh[split] = in_split[np.isin(in_split, covered, invert=True, kind="table")]
        kept += staying

    parts = [each.part for each in kept]
    for each in kept:
        atomic.link_or_copy(each.run.release_folder / each.part.path, folder / each.part.path)
        atomic.link_or_copy(each.run.part_keys_file(each.part), run.part_keys_file(each.part))
    if not len(new_rows := np.concatenate(list(fresh.values()))):
        return parts
    clips = read_clips(accounts.samples.take(new_rows), media) if run.plan.keep_media else None
    with progress(f"Writing {count(len(new_rows), 'row')}", len(new_rows), "rows") as advance:
        for split, rows in fresh.items():
            for piece in _cut(rows, sizes, clips):
                parts.append(_write_part(run, accounts, folder, split, piece, media))
                advance(len(piece.rows))
    return parts


def _cut(rows: Positions, sizes: NDArray[np.int64], clips: Iterator[Clip] | None) -> Iterator[Piece]:
    """Row by row, because a clip's size is known only once it is read."""
    piece, total = Piece(), 0
    for row, size in zip(rows.tolist(), sizes[rows].tolist(), strict=True):
        clip = next(clips) if clips else None
        size += len(clip.data) if clip else 0
        if piece.rows and total + size > PART_BYTES:
            yield piece
            piece, total = Piece(), 0
        piece.rows.append(row)
        piece.sizes.append(size)
        if clip:
            piece.clips.append(clip)
        total += size
    if piece.rows:
        yield piece


def _write_part(run: Run, accounts: Accounts, folder: Path, split: str, piece: Piece, media: Media) -> Part:
    rows = np.array(piece.rows)
    table = pa.concat_tables(_gather(run, accounts, rows[some]) for some in cut_by_size(piece.sizes, GATHERED_BYTES))
    types = {each.name: "Image" for each in list(table.schema)[accounts.metadata.num_columns :] if each.type == IMAGES}
    if piece.clips:
        table, types = with_clips(table, piece.clips, media), kept_columns(media) | types
        piece.clips.clear()  # the table has a copy
    write_table(unnamed := folder / "data" / "unnamed", marked(table, types), piece.sizes)
    digest, size = digest_of_file(unnamed), unnamed.stat().st_size
    part = Part(path=f"data/{split}-{digest[:16]}.parquet", size=size, sha256=digest, split=split, rows=len(rows))
    atomic.move(unnamed, folder / part.path)
    shape = pa.repeat(shape_key(run, accounts), len(rows))
    keys = {"row_key": accounts.samples["row_key"].take(rows), "shape": shape, "bytes": piece.sizes}
    write_table(run.part_keys_file(part), pa.table(keys))
    return part


def _reusable_parts(run: Run, accounts: Accounts, shape: Digest) -> list[Reusable]:
    merged = (each for each in Workspace.of(run).runs(run.folder.parent.name) if each.merged_file.exists())
    last = next((each for each in merged if not each.plan.options.limit), None)
    if last is None or run.plan.options.limit:
        return []
    candidates = []
    with suppress(TerminalError):  # what is damaged or gone is written afresh
        for part in read_release(last.release_folder).parts:
            keys = last.read(last.part_keys_file(part))
            if keys["shape"][0].as_py() == shape:
                candidates.append((part, keys["row_key"], pc.sum(keys["bytes"]).as_py()))
    row_keys = pa.chunked_array([chunk for _, keys, _ in candidates for chunk in keys.chunks], pa.string())
    places = pc.index_in(row_keys, accounts.samples["row_key"]).fill_null(-1).to_numpy()
    rows_of_each = np.split(places, np.cumsum([len(keys) for _, keys, _ in candidates], dtype=np.intp))[:-1]
    return [
        Reusable(part, last, rows, size)
        for (part, _, size), rows in zip(candidates, rows_of_each, strict=True)
        if rows.min() >= 0 and _looks_whole(last.release_folder, part)
    ]


def _looks_whole(folder: Path, part: Part) -> bool:
    """By its size, time and footer. Hashing every part would make a quiet night read the whole dataset."""
    if is_present(folder, part):
        with unless_lost(), open_table(folder / part.path):
            return True
    return False


def _not_compacted(reusable: list[Reusable], rows_in_split: int) -> list[Reusable]:
    large = [each for each in reusable if each.bytes >= PART_BYTES / 2]
    gains_a_part = sum(len(each.rows) for each in reusable) < rows_in_split
    return large if len(reusable) - len(large) + gains_a_part > MAX_SMALL_PARTS else reusable


def _gather(run: Run, accounts: Accounts, rows: Positions) -> pa.Table:
    table = accounts.metadata.take(rows)
    for planned, entries in zip(run.plan.features, accounts.entries, strict=True):
        columns = Workspace.of(run).cache(planned.record.fingerprint).gather(entries.take(rows))
        for name in columns.column_names:
            table = table.append_column(planned.record.prefix + name, columns[name])
    return table
