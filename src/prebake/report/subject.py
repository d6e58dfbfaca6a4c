"""What a report is about: a release, and the run behind it where the workspace still has that."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prebake.errors import TerminalError
from prebake.read.layout import ColumnLayout, layout_of
from prebake.read.origins import Origin
from prebake.read.parts import Parts
from prebake.store.release import Release, read_release
from prebake.store.reports import State
from prebake.store.run import Run
from prebake.store.workspace import Workspace


@dataclass(frozen=True)
class Subject:
    release: Release
    origin: Origin
    locations: list[str]  # where it is published
    run: Run | None = None  # one with the same rows
    previews: bool = True

    @property
    def state(self) -> State:
        return "preview" if self.release.preview else "published" if self.locations else "unpublished"

    @property
    def own_run(self) -> Run | None:
        """The one that made the release."""
        return self.run if self.run and self.run.sequence == self.release.sequence else None

    @cached_property
    def parts(self) -> Parts:
        return Parts(self.origin, self.release.parts)

    @cached_property
    def layout(self) -> ColumnLayout:
        return layout_of(self.release, self.parts.schema())

    @cached_property
    def rows(self) -> pa.Table:
        """`source`, `split` and `seconds` of every row. With a run, also `id`, `row_key` and `digest`."""
        if not self.run:
            return pa.concat_tables(self._from_parts())
        rows = rows_of(self.run, ["id", "source", "split", "row_key", "digest", "seconds"])
        # The manifest has estimates. The cache has what was decoded, which is what the release counts.
        decoded = pa.nulls(len(rows), pa.float64())
        for fingerprint in {feature.fingerprint for feature in self.release.features}:
            index = Workspace.of(self.run).cache(fingerprint).index().select(["_digest", "_seconds"])
            decoded = pc.max_element_wise(
                decoded, index["_seconds"].take(pc.index_in(rows["digest"], index["_digest"]))
            )
        return rows.drop_columns("seconds").append_column("seconds", pc.coalesce(decoded, rows["seconds"]))

    def _from_parts(self) -> Iterator[pa.Table]:
        """A release stores no row's length, so each takes its source's mean."""
        means = {source.name: source.seconds / max(source.rows, 1) for source in self.release.sources}
        for part, start in zip(self.release.parts, self.parts.starts, strict=False):
            ids = self.parts.read(range(start, start + part.rows), ["id"])["id"]
            sources = pc.list_element(pc.split_pattern(ids, "/", max_splits=1), 0)
            seconds = np.array([means.get(source, 0.0) for source in sources.to_pylist()])
            yield pa.table({"source": sources, "split": pa.repeat(part.split, part.rows), "seconds": seconds})


def rows_of(run: Run, columns: list[str]) -> pa.Table:
    """The manifest, less what is dropped or rejected."""
    samples = pa.concat_tables(
        each.filter(each["dropped_by"].is_null()).select(columns) for each in run.manifest.samples()
    )
    rejected = run.read(run.rejects_file)["id"]
    return samples.filter(pc.invert(pc.is_in(samples["id"], rejected))) if len(rejected) else samples


def releases_in(workspace: Workspace, recipe: str) -> Iterator[tuple[Run, Release]]:
    """Newest first, less any that is damaged or half removed."""
    for run in workspace.runs(recipe):
        if run.merged_file.exists() and run.plan_file.exists():
            with suppress(TerminalError):
                yield run, read_release(run.release_folder)
