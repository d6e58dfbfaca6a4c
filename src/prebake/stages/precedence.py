"""What a destination last showed, and whether that has the better claim than a run's release."""

from contextlib import suppress
from itertools import takewhile

from prebake.console import log
from prebake.destinations import Destination
from prebake.errors import TerminalError
from prebake.recipe import Recipe
from prebake.stages.guards import check_owner
from prebake.store.release import Release, read_release
from prebake.store.run import Published, Run
from prebake.store.workspace import Workspace


def last_release(workspace: Workspace, recipe: Recipe, destination: Destination, allow_shrink: bool) -> Release | None:
    """The one that it shows. If that is lost, the guards go by the newest that it keeps or the workspace gave it."""
    current = destination.current()
    kept = current or destination.newest_kept()
    check_owner(recipe, destination, kept)
    if current:
        return current
    known = filter(None, [kept, _last_given(workspace, recipe, destination)])
    if last := max(known, key=lambda release: release.sequence, default=None):
        log.warning(
            "%s shows no release, and had the rows of %s. A run puts one there. If its disk is not mounted, mount it.",
            *(destination.location, last.id),
        )
    elif destination.last_number() and not allow_shrink:
        raise TerminalError(
            f"{destination.location} has no release whose release.json can be read, so nothing says what a run would "
            "replace. To publish there all the same, run with --allow-shrink (in Airflow, allow_shrink)."
        )
    return last


def _last_given(workspace: Workspace, recipe: Recipe, destination: Destination) -> Release | None:
    for run in workspace.runs(recipe.name):
        if destination.location in reached_by(run):
            with suppress(TerminalError):
                return read_release(run.release_folder)
    return None


def reached_by(run: Run) -> list[str]:
    """The destinations that got its rows, or had them already."""
    with suppress(TerminalError, FileNotFoundError):
        return Published.read(run.published_file).destinations
    return []


def rolled_back_in_waves(workspace: Workspace, recipe: Recipe, previous: list[Release | None]) -> list[str]:
    """The destinations that were rolled back since a backfill's first wave. Each wave hands them to the next."""
    with suppress(TerminalError):
        planned = (run for run in workspace.runs(recipe.name) if run.has_plan)
        wave = next((run for run in planned if run.plan.options.disk_budget and not run.plan.options.limit), None)
        if wave and wave.plan.partial and wave.may_go_on():
            return [
                destination.location
                for destination, seen, current in zip(recipe.publish, wave.plan.previous, previous, strict=False)
                if destination.location in wave.plan.rolled_back or _rolled_back_since(seen, current)
            ]
    return []


def reason_to_yield(
    run: Run, release: Release, destination: Destination, seen: Release | None, current: Release | None
) -> str | None:
    """Why the run may not replace `current`, if it may not. `seen` is what it found there as it began."""
    if destination.location in run.plan.rolled_back or _rolled_back_since(seen, current):
        return "it was rolled back after this run began"
    if current and current.id not in (release.id, seen and seen.id) and _began_later(current, release):
        return f"it has release {current.id}, of a run that began later"
    # A later run that found nothing to change left no trace in the destination, only in the workspace.
    later = takewhile(lambda each: each.sequence > run.sequence, Workspace.of(run).runs(release.recipe))
    if any(destination.location in reached_by(each) for each in later):
        return "a later run has reached it"
    return None


def _rolled_back_since(seen: Release | None, current: Release | None) -> bool:
    return bool(current and current.restores and current.sequence > (seen.sequence if seen else 0))


def _began_later(one: Release, other: Release) -> bool:
    """Two workspaces number their runs apart, so only the clock can order them. Older releases state no time."""
    return one.began > other.began if one.began and other.began else one.sequence >= other.sequence
