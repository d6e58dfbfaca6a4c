"""A seeded sample of a release's rows, each with the place of its media as the sources are now."""

import os
import random
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from prebake.errors import TerminalError
from prebake.plan.manifest import build_manifest
from prebake.recipe import Recipe
from prebake.sources import Source, stocked
from prebake.sources.hub.stock import HubStock
from prebake.sources.location import Location
from prebake.store.digests import Digest
from prebake.store.formats import open_table
from prebake.store.release import Release, read_release
from prebake.store.workspace import Workspace

Entries = dict[str, dict[str, str]]  # some of a manifest's, by id


@dataclass(frozen=True)
class StoredRow:
    part: Path
    position: int

    def read(self, columns: list[str]) -> dict[str, pa.Array]:
        """Each of those columns that it has, as an array of one value."""
        with open_table(self.part) as table:
            sizes = (table.metadata.row_group(group).num_rows for group in range(table.num_row_groups))
            starts = list(accumulate(sizes, initial=0))
            group = bisect_right(starts, self.position) - 1
            [row] = table.read_row_group(group, columns).slice(self.position - starts[group], 1).to_batches()
        return {name: row[name] for name in row.schema.names}


@dataclass(frozen=True)
class Drawn:
    id: str
    row: StoredRow
    location: Location
    digest: Digest
    may_have_changed: bool  # no run recorded its digest, and its file is newer than the release


@dataclass
class Draw:
    samples: list[Drawn] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # by id, why a row cannot be compared


@contextmanager
def draw(folder: Path, release: Release, recipe: Recipe, workspace: Workspace, size: int, seed: int) -> Iterator[Draw]:
    """The media can be read inside the block."""
    rows = {row.read(["id"])["id"][0].as_py(): row for row in _random_rows(folder, release, size, seed)}
    sources = [_as_released(source, release) for source in recipe.sources]
    limit = release.samples if release.preview else None
    with HubStock.open(workspace) as stock:  # of a Hub source's media, only the sample's is fetched again
        now = _among(build_manifest(stocked(sources, stock), workspace, limit, recipe.media).samples, list(rows))
        local = tuple(f"{source.label}/" for source in sources if source.local_paths)
        result = _sort_out(rows, now, _recorded(release, workspace, list(rows)), release, local)
        stock.bring(sample.location.files for sample in result.samples)
        yield result


def _sort_out(
    rows: dict[str, StoredRow], now: Entries, then: Entries, release: Release, local: tuple[str, ...]
) -> Draw:
    """`local` has the starts of the ids whose files' times mean something."""
    built = datetime.fromisoformat(release.built or release.created).timestamp() + 1  # it is in whole seconds
    result = Draw()
    for name, row in rows.items():
        if not (digest := now.get(name, {}).get("digest")):
            result.left_out[name] = "is no longer in its source"
        elif then and then[name]["digest"] != digest:
            result.left_out[name] = "has changed since the release"
        else:
            location = Location.loads(now[name]["location"])
            is_newer = not then and name.startswith(local) and max(map(os.path.getmtime, location.files)) > built
            result.samples.append(Drawn(name, row, location, digest, is_newer))
    return result


def _random_rows(folder: Path, release: Release, size: int, seed: int) -> Iterator[StoredRow]:
    starts = list(accumulate((part.rows for part in release.parts), initial=0))
    for position in sorted(random.Random(seed).sample(range(starts[-1]), min(size, starts[-1]))):
        part = bisect_right(starts, position) - 1
        yield StoredRow(folder / release.parts[part].path, position - starts[part])


def _as_released(source: Source, release: Release) -> Source:
    """A Hub source is read at the release's commit."""
    revision = next((each.revision for each in release.sources if each.name == source.label), None)
    return source.model_copy(update={"revision": revision}) if revision else source


def _recorded(release: Release, workspace: Workspace, ids: list[str]) -> Entries:
    """From any run that built the same rows. Empty if the workspace has none."""
    for run in workspace.runs(release.recipe):
        with suppress(TerminalError):
            if read_release(run.release_folder).content == release.content:
                found = _among(run.read(run.manifest_file), ids)
                return found if len(found) == len(ids) else {}
    return {}


def _among(samples: pa.Table, ids: list[str]) -> Entries:
    chosen = samples.filter(pc.is_in(samples["id"], pa.array(ids, samples["id"].type)))
    return {sample["id"]: sample for sample in chosen.to_pylist()}
