"""What changed since the release before."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from prebake.recipe import Recipe
from prebake.report.census import NAMES_SHOWN
from prebake.report.keeping import as_written
from prebake.report.subject import Subject, releases_in, rows_of
from prebake.store.release import FeatureRecord, Release
from prebake.store.run import PlannedFeature, Run
from prebake.store.workspace import Workspace


class RowTally(NamedTuple):
    total: int
    first: list[str]


@dataclass(frozen=True)
class Changes:
    previous: Release
    rows: dict[str, RowTally] | None  # added, removed and edited; None if the earlier run is gone
    features: list[str]
    notes: list[str]  # on all else


def find_changes(subject: Subject) -> Changes | None:
    if not (run := subject.own_run) or subject.release.preview or not (previous := _previous(run, subject)):
        return None
    # A quiet night's run has the same rows as the release, and outlives the run that made it.
    runs = releases_in(Workspace.of(run), previous.recipe)
    earlier = next((each for each, release in runs if release.content == previous.content), None)
    rows = _compare(earlier, run) if earlier else None
    features = feature_changes(previous, subject.release)
    return Changes(previous, rows, features, list(_notes(previous, subject.release)))


def in_a_line(subject: Subject, changes: Changes | None) -> str:
    if subject.release.restores:
        return f"rolled back to {subject.release.restores}"
    if not changes:
        return "first release" if subject.own_run and not subject.release.preview else ""
    if changes.rows is None:
        counts = [f"{subject.release.rows - changes.previous.rows:+,} rows"]
    else:
        counts = [f"{rows.total:,} {name}" for name, rows in changes.rows.items() if rows.total]
    return ", ".join(counts + ["features changed"] * bool(changes.features)) or "same rows"


class Makeup(NamedTuple):
    """What a release of a recipe will say of how its rows were made."""

    features: list[FeatureRecord]
    cutters: list[FeatureRecord]
    audio: dict[str, Any]
    keep_media: bool

    @classmethod
    def of(cls, recipe: Recipe, steps: list[PlannedFeature]) -> Self:
        records, own = [each.record for each in steps], len(recipe.features)
        return cls(records[:own], records[own:][: len(recipe.cutters)], recipe.audio.settings, recipe.keep_media)


def feature_changes(before: Release, after: Release | Makeup) -> list[str]:
    """A sentence for each feature or cut that is new, gone or different."""
    earlier = {feature.name: feature for feature in before.features}
    changes = list(_cut_changes(before.cutters, after.cutters))
    if {before.keep_media, after.keep_media} == {True, False}:
        changes.append(f"The rows {'now' if after.keep_media else 'no longer'} hold their media.")
    for feature in after.features:
        if not (old := earlier.pop(feature.name, None)):
            changes.append(f"The feature {feature.name} is new.")
        elif old.fingerprint != feature.fingerprint:
            cause = _moved(_settings(old) | before.audio, _settings(feature) | after.audio)
            changes.append(f"Every row has new {feature.name}: {cause or 'the weights or the code changed'}.")
    return changes + [f"The feature {name} is gone." for name in earlier]


def _cut_changes(before: list[FeatureRecord], after: list[FeatureRecord]) -> Iterator[str]:
    for old, new in zip_longest(before, after):
        if not old:
            yield f"The cut by {new.kind} is new, so its rows get other ids."
        elif not new:
            yield f"The cut by {old.kind} is gone, so its rows get other ids."
        elif moved := _moved({"kind": old.kind, **_settings(old)}, {"kind": new.kind, **_settings(new)}):
            yield f"The cut changed: {moved}."


def _settings(feature: FeatureRecord) -> dict[str, Any]:
    """As they are once stored, where a tuple is a list."""
    return {"model": feature.model, "revision": feature.revision, **feature.model_dump(mode="json")["facts"]}


def _previous(run: Run, subject: Subject) -> Release | None:
    """What the destinations held. For a recipe that has none, what its last run built."""
    if run.plan.previous:
        return max(filter(None, run.plan.previous), key=lambda release: release.sequence, default=None)
    built = (release for _, release in releases_in(Workspace.of(run), subject.release.recipe))
    return next((each for each in built if each.sequence < run.sequence and not each.preview), None)


def _compare(before: Run, after: Run) -> dict[str, RowTally]:
    """It holds two 64-bit hashes of each row, and reads the names a partition at a time."""
    (old_ids, old_keys), (new_ids, new_keys) = _hashes(before), _hashes(after)
    stayed = np.isin(new_ids, old_ids)
    return {
        "added": _named(after, ~stayed),
        "removed": _named(before, ~np.isin(old_ids, new_ids)),
        "edited": _named(after, stayed & ~np.isin(new_keys, old_keys)),
    }


def _hashes(run: Run) -> NDArray[np.int64]:
    """[2, rows]: of each id, and of each row's key, which covers the id."""

    def hashed(column: pa.ChunkedArray) -> NDArray[np.int64]:
        return np.fromiter(map(hash, column.to_pylist()), np.int64)

    return np.concatenate([np.stack([hashed(rows["id"]), hashed(rows["row_key"])]) for rows in rows_of(run)], axis=1)


def _named(run: Run, chosen: NDArray[np.bool_]) -> RowTally:
    wanted, names, partitions = np.flatnonzero(chosen)[:NAMES_SHOWN], [], rows_of(run)
    while len(wanted):
        ids = next(partitions)["id"]
        names += ids.take(wanted[wanted < len(ids)]).to_pylist()
        wanted = wanted[wanted >= len(ids)] - len(ids)
    return RowTally(int(chosen.sum()), names)


def _notes(before: Release, after: Release) -> Iterator[str]:
    if moved := _moved(before.keep_if, after.keep_if):
        yield f"keep_if changed: {moved}."
    sources = {source.name: source for source in before.sources}
    for source in after.sources:
        if not (earlier := sources.pop(source.name, None)):
            yield f"The source {source.name} is new."
        elif earlier.revision != source.revision:
            yield f"The source {source.name} moved from revision {earlier.revision} to {source.revision}."
    yield from (f"The source {name} is gone." for name in sources)


def _moved(was: dict[str, Any], now: dict[str, Any]) -> str:
    keys = (key for key in was | now if was.get(key) != now.get(key))
    return "; ".join(f"{key} {as_written(was.get(key))} → {as_written(now.get(key))}" for key in keys)
