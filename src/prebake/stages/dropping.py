"""Deletes the workspace's copies of Hub media, but none that a live run needs."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from prebake.console import log
from prebake.errors import TerminalError
from prebake.plan.shards import uncached
from prebake.sources.hub.claims import claimed_hashes
from prebake.sources.hub.stock import in_units
from prebake.sources.location import Location
from prebake.store.run import Run
from prebake.store.workspace import Workspace


def drop_wave(run: Run) -> None:
    """Once its shards are done. A run with no disk budget keeps its media."""
    if run.copies_file.exists():
        drop_copies(Workspace.of(run), run.read(run.copies_file)["path"].to_pylist())


def drop_copies(workspace: Workspace, paths: Collection[str | Path]) -> None:
    if not paths:
        return
    freed = 0
    # Claims first: a download lets go of its claim only once its plan is written.
    with claimed_hashes(workspace) as claimed:
        spared = claimed | {os.path.basename(path) for path in _planned_files(workspace)}
        for path in (Path(path) for path in paths if os.path.basename(path) not in spared):
            with suppress(FileNotFoundError):
                freed += path.stat().st_size
                path.unlink()
    if freed:
        log.info("Dropped %s of Hub media", in_units(freed))


def _planned_files(workspace: Workspace) -> Iterator[str]:
    for run in (Run(plan.parent) for plan in workspace.root.glob("runs/*/*/plan.json")):
        with suppress(TerminalError, FileNotFoundError):  # a run that is damaged, or being deleted, needs nothing
            if run.may_go_on():
                for samples in _still_to_read(run):
                    for location in samples["location"].drop_null().to_pylist():
                        yield from Location.loads(location).files


def _still_to_read(run: Run) -> Iterator[pa.Table]:
    """Not what another run has cached since: merge takes that. So a killed wave holds nothing once it is redone."""
    if not any(source.revision for source in run.plan.sources):  # it has no Hub source
        return
    if run.plan.keep_media:
        yield run.read(run.manifest_file)
        return
    for position, feature in enumerate(run.plan.features):
        numbers = [shard.number for shard in run.plan.shards if shard.feature == position]
        if unfinished := [number for number in numbers if not run.shard_result_file(number).exists()]:
            work = pa.concat_tables(run.read(run.shard_file(number)) for number in unfinished)
            cache = Workspace.of(run).cache(feature.record.fingerprint)
            yield uncached(work, cache, run.plan.options.retry_rejects)
