"""What changed since the release before."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from prebake.report.census import NAMES_SHOWN
from prebake.report.subject import Subject, releases_in, rows_of
from prebake.store.release import Release
from prebake.store.run import Run
from prebake.store.workspace import Workspace


class RowTally(NamedTuple):
    total: int
    first: list[str]


@dataclass(frozen=True)
class Changes:
    previous: Release
    rows: dict[str, RowTally] | None  # added, removed and edited; None if the earlier run is gone
    notes: list[str]


def find_changes(subject: Subject) -> Changes | None:
    if not (run := subject.own_run) or subject.release.preview or not (previous := _previous(run, subject)):
        return None
    # A quiet night's run has the same rows as the release, and outlives the run that made it.
    runs = releases_in(Workspace.of(run), previous.recipe)
    earlier = next((each for each, release in runs if release.content == previous.content), None)
    rows = _compare(rows_of(earlier, ["id", "row_key"]), subject.rows) if earlier else None
    return Changes(previous, rows, list(_notes(previous, subject.release)))


def in_a_line(subject: Subject, changes: Changes | None) -> str:
    if subject.release.restores:
        return f"rolled back to {subject.release.restores}"
    if not changes:
        return "first release" if subject.own_run and not subject.release.preview else ""
    if changes.rows is None:
        return f"{subject.release.rows - changes.previous.rows:+,} rows"
    counts = [f"{rows.total:,} {name}" for name, rows in changes.rows.items() if rows.total]
    prints = [[each.fingerprint for each in release.features] for release in (subject.release, changes.previous)]
    return ", ".join(counts + ["features changed"] * (prints[0] != prints[1])) or "same rows"


def _previous(run: Run, subject: Subject) -> Release | None:
    """What the destinations held. For a recipe that has none, what its last run built."""
    if run.plan.previous:
        return max(filter(None, run.plan.previous), key=lambda release: release.sequence, default=None)
    built = (release for _, release in releases_in(Workspace.of(run), subject.release.recipe))
    return next((each for each in built if each.sequence < run.sequence and not each.preview), None)


def _compare(before: pa.Table, after: pa.Table) -> dict[str, RowTally]:
    earlier_keys = before["row_key"].take(pc.index_in(after["id"], before["id"]))
    ids = {
        "added": after["id"].filter(pc.is_null(earlier_keys)),
        "removed": before["id"].filter(pc.invert(pc.is_in(before["id"], after["id"]))),
        "edited": after["id"].filter(pc.not_equal(earlier_keys, after["row_key"])),
    }
    return {name: RowTally(len(each), each[:NAMES_SHOWN].to_pylist()) for name, each in ids.items()}


def _notes(before: Release, after: Release) -> Iterator[str]:
    features = {feature.name: feature for feature in before.features}
    for feature in after.features:
        if not (old := features.pop(feature.name, None)):
            yield f"The feature {feature.name} is new."
        elif old.fingerprint != feature.fingerprint:
            was, now = ({"model": each.model, "revision": each.revision, **each.facts} for each in (old, feature))
            moved = [f"{key} {was.get(key)} → {now.get(key)}" for key in was | now if was.get(key) != now.get(key)]
            yield f"Every row has new {feature.name}: {'; '.join(moved) or 'the weights or the code changed'}."
    yield from (f"The feature {name} is gone." for name in features)
    sources = {source.name: source for source in before.sources}
    for source in after.sources:
        if not (earlier := sources.pop(source.name, None)):
            yield f"The source {source.name} is new."
        elif earlier.revision != source.revision:
            yield f"The source {source.name} moved from revision {earlier.revision} to {source.revision}."
    yield from (f"The source {name} is gone." for name in sources)
