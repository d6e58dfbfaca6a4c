"""Publish: switch each destination to the run's release, unless it has the same rows or newer ones."""

import json
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path

from prebake.console import as_lines, count, duration, log
from prebake.destinations import Destination
from prebake.errors import TerminalError
from prebake.recipe import Recipe
from prebake.stages.frozen import open_run
from prebake.stages.guards import check_owner, check_shrink, rolled_back_since
from prebake.stages.reports import report_if_possible
from prebake.store import atomic
from prebake.store.release import Release, read_release
from prebake.store.run import Merged, Published, Run
from prebake.store.workspace import Workspace


@dataclass(frozen=True)
class Summary:
    samples: int
    rows: int
    rejected: int
    skipped: int
    computed: int
    changed: bool
    published: bool  # false for a preview, with --no-publish, and for a recipe with no destination
    run: str
    locations: list[str]  # each is what `datasets.load_dataset` takes
    release: str  # its id; if nothing changed, that of the one in place
    report: str | None = None  # the page's path
    seconds_in: float = 0  # of the sources, before any was cut or dropped
    seconds_kept: float = 0

    def __str__(self) -> str:
        counts = f"{self.rejected:,} rejected, {self.skipped:,} skipped; {self.computed:,} computed"
        state = "Not published" if not self.published else "Published" if self.changed else "Unchanged"
        lines = [f"{count(self.samples, 'sample')}: {count(self.rows, 'row')}, {counts}."]
        if self.seconds_in > self.seconds_kept:
            share = self.seconds_kept / self.seconds_in
            lines.append(
                f"Of {duration(self.seconds_in)} that came in, {duration(self.seconds_kept)} ({share:.0%}) were kept."
            )
        for location in self.locations:
            lines += [
                f"{state}: {location}",
                f"  datasets.load_dataset({json.dumps(location, ensure_ascii=False)})",
            ]
        return as_lines(*lines, f"Report: {self.report}") if self.report else as_lines(*lines)


def publish(run_folder: Path) -> Summary:
    run, recipe = open_run(run_folder)
    if not run.merged_file.exists():
        raise TerminalError(f"{run.folder} has no release yet. Run `prebake merge {run.folder}` first.")
    release = read_release(run.release_folder)
    destinations = [] if release.preview or run.plan.options.no_publish else recipe.publish
    locations = [destination.location for destination in destinations]
    found: list[Release] = []

    def decide(destination: Destination, current: Release | None, intact: bool) -> bool:
        found.extend([current] if current else [])
        return _should_replace(run, recipe, release, destination, current, intact)

    with atomic.locked(Workspace.of(run).lock_file(recipe.name, "publish")):
        switched = [each.switch(run.release_folder, release, partial(decide, each)) for each in destinations]
        Published(destinations=locations, run=run.folder).write(run.published_file)
    in_place = release if any(switched) else max(found, key=lambda each: each.sequence, default=release)
    return Summary(
        samples=release.samples,
        rows=release.rows,
        rejected=release.samples - release.rows,
        skipped=release.skipped,
        computed=Merged.read(run.merged_file).computed,
        changed=any(switched),
        published=bool(destinations),
        run=str(run.folder),
        locations=locations or [str(run.release_folder)],
        release=in_place.id,
        seconds_in=round(sum(source.seconds_in for source in release.sources), 3),
        seconds_kept=round(sum(source.seconds for source in release.sources), 3),
        report=report_if_possible(Workspace.of(run), in_place),
    )


def _should_replace(
    run: Run,
    recipe: Recipe,
    release: Release,
    destination: Destination,
    current: Release | None,
    intact: bool,
) -> bool:
    check_owner(recipe, destination, current)
    if current and current.content == release.content and intact:
        log.info("%s already has these rows", destination.location)
        return False
    if rolled_back_since(run.plan.previous[recipe.publish.index(destination)], current):
        log.warning("%s was rolled back after this run began, so the run leaves it alone.", destination.location)
        return False
    is_newer = current and current.id != release.id and current.sequence >= release.sequence
    if is_newer or _confirmed_later(run, recipe, destination):
        log.warning("A later run has reached %s, so this one leaves it alone.", destination.location)
        return False
    if not run.plan.options.allow_shrink:  # again, because the destination may have moved since merge
        check_shrink(recipe, release.sources, destination, current)
    log.info("Publishing release %s to %s", release.id, destination.location)
    return True


def _confirmed_later(run: Run, recipe: Recipe, destination: Destination) -> bool:
    """A later run that found nothing to change left no trace in the destination, only in the workspace."""
    later = takewhile(lambda each: each.sequence > run.sequence, Workspace.of(run).runs(recipe.name))
    return any(
        destination.location in Published.read(each.published_file).destinations
        for each in later
        if each.published_file.exists()
    )
