"""What cutting and keeping left of each source, and what they dropped. The card says the same."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow.compute as pc

from prebake.report.census import NAMES_SHOWN
from prebake.report.subject import Subject
from prebake.store.manifest import NOTHING_CUT
from prebake.store.release import DROPPED_FILE, SOURCES, Left, Release, SourceRecord

MOST_VALUES = 200


@dataclass
class Dropped:
    """By one step."""

    samples: int = 0
    first: list[dict[str, str]] = field(default_factory=list)
    values: Counter[str | None] = field(default_factory=Counter)  # of the first few that occur


def steps_of(source: SourceRecord, release: Release) -> Iterator[Left]:
    """Each with a name for a person. The last is what the release holds."""
    cutters = " or ".join(dict.fromkeys(cutter.kind for cutter in release.cutters))
    names = {SOURCES: "Came in", NOTHING_CUT: f"cut: {cutters}"}
    names |= {column: f"{column}: {as_written(condition)}" for column, condition in release.keep_if.items()}
    yield from (each.model_copy(update={"after": names.get(each.after, each.after)}) for each in source.steps)
    if source.steps and source.steps[-1].samples != source.rows:
        yield Left(after="rejects", samples=source.rows, seconds=source.seconds)


def as_written(setting: Any) -> str:
    """As a recipe would have it, on one line."""
    if isinstance(setting, dict):
        return "{" + ", ".join(f"{key}: {as_written(value)}" for key, value in setting.items()) + "}"
    if isinstance(setting, list):
        return f"[{', '.join(map(as_written, setting))}]"
    return setting if isinstance(setting, str) and setting else json.dumps(setting)


def read_dropped(subject: Subject) -> dict[str, Dropped]:
    """By `column`."""
    found: dict[str, Dropped] = defaultdict(Dropped)
    for batch in subject.listed(DROPPED_FILE):
        for column in batch["column"].unique().to_pylist():
            rows, own = batch.filter(pc.equal(batch["column"], column)), found[column]
            own.samples += len(rows)
            own.first += rows[: NAMES_SHOWN - len(own.first)].to_pylist()
            for each in pc.value_counts(rows["value"])[:MOST_VALUES].to_pylist():
                if each["values"] in own.values or len(own.values) < MOST_VALUES:
                    own.values[each["values"]] += each["counts"]
    return dict(found)
