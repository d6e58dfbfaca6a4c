"""Cuts a release's rows into Parquet parts, and reuses the last release's parts where no row changed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prebake.console import count, progress
from prebake.stages.accounts import Accounts
from prebake.store import atomic
from prebake.store.digests import Digest, digest_of, digest_of_values
from prebake.store.formats import cut_by_size, read_table, to_parquet, write_table
from prebake.store.release import Part, is_present, read_release
from prebake.store.run import Run
from prebake.store.workspace import Workspace

PART_BYTES = 256 << 20  # before compression; merge holds one part at a time
MAX_SMALL_PARTS = 32

Positions = NDArray[np.intp]


@dataclass(frozen=True)
class Reusable:
    part: Part
    run: Run
    rows: Positions


def shape_key(run: Run, accounts: Accounts) -> Digest:
    """All that shapes a row beyond its own sample. Parts are shared only by releases that agree on it."""
    features = [(each.record.fingerprint, each.record.prefix) for each in run.plan.features]
    return digest_of_values(features, [(field.name, str(field.type)) for field in accounts.metadata.schema])


def write_parts(run: Run, accounts: Accounts, folder: Path) -> list[Part]:
    shape = shape_key(run, accounts)
    metadata_bytes = accounts.metadata.nbytes // len(accounts.metadata)
    sizes = metadata_bytes + np.sum([each["_bytes"].to_numpy() for each in accounts.entries], axis=0)
    reusable = _reusable_parts(run, accounts, shape)
    kept: list[Reusable] = []
    fresh: list[tuple[str, Positions]] = []
    for split in sorted(accounts.samples["split"].unique().to_pylist(), key=lambda name: (name != "train", name)):
        in_split = np.flatnonzero(pc.equal(accounts.samples["split"], split).to_numpy())
        staying = _not_compacted([each for each in reusable if each.part.split == split], len(in_split), sizes)
        rows = np.setdiff1d(in_split, np.concatenate([in_split[:0], *(each.rows for each in staying)]))
        kept += staying
        fresh += [(split, rows[piece]) for piece in cut_by_size(sizes[rows].tolist(), PART_BYTES)]

    parts = [each.part for each in kept]
    for each in kept:
        atomic.link_or_copy(each.run.release_folder / each.part.path, folder / each.part.path)
        atomic.link_or_copy(each.run.part_keys_file(each.part), run.part_keys_file(each.part))
    if not fresh:
        return parts
    megabytes = sum(sizes[rows].sum() for _, rows in fresh) / 1e6
    with progress(f"Writing {count(len(fresh), 'part')}", megabytes, "MB") as advance:
        for split, rows in fresh:
            data = to_parquet(_gather(run, accounts, rows), sizes[rows].tolist())
            digest = digest_of(data)
            path = f"data/{split}-{digest[:16]}.parquet"
            parts.append(Part(path=path, size=len(data), sha256=digest, split=split, rows=len(rows)))
            atomic.write_bytes(folder / path, data)
            keys = {"row_key": accounts.samples["row_key"].take(rows), "shape": pa.repeat(shape, len(rows))}
            write_table(run.part_keys_file(parts[-1]), pa.table(keys))
            advance(sizes[rows].sum() / 1e6)
    return parts


def _reusable_parts(run: Run, accounts: Accounts, shape: Digest) -> list[Reusable]:
    merged = (each for each in Workspace.of(run).runs(run.folder.parent.name) if each.merged_file.exists())
    last = next((each for each in merged if not each.plan.options.limit), None)
    if last is None or run.plan.options.limit:
        return []
    positions = {key: position for position, key in enumerate(accounts.samples["row_key"].to_pylist())}
    reusable = []
    for part in read_release(last.release_folder).parts:
        keys = read_table(last.part_keys_file(part))
        rows = np.array([positions.get(key, -1) for key in keys["row_key"].to_pylist()])
        if keys["shape"][0].as_py() == shape and rows.min() >= 0 and _is_untouched(last, part):
            reusable.append(Reusable(part, last, rows))
    return reusable


def _is_untouched(run: Run, part: Part) -> bool:
    """A part shares its bytes with a folder destination's copy, where someone may have written to it."""
    path = run.release_folder / part.path
    return is_present(run.release_folder, part) and path.stat().st_mtime_ns <= run.merged_file.stat().st_mtime_ns


def _not_compacted(reusable: list[Reusable], rows_in_split: int, sizes: NDArray[np.int64]) -> list[Reusable]:
    large = [each for each in reusable if sizes[each.rows].sum() >= PART_BYTES / 2]
    gains_a_part = sum(len(each.rows) for each in reusable) < rows_in_split
    return large if len(reusable) - len(large) + gains_a_part > MAX_SMALL_PARTS else reusable


def _gather(run: Run, accounts: Accounts, rows: Positions) -> pa.Table:
    table = accounts.metadata.take(rows)
    for planned, entries in zip(run.plan.features, accounts.entries, strict=True):
        columns = Workspace.of(run).cache(planned.record.fingerprint).gather(entries.take(rows))
        for name in columns.column_names:
            table = table.append_column(planned.record.prefix + name, columns[name])
    return table
