"""Counts over all of a release: by source and split, by length, and by reason for rejection."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prebake.read.parts import Parts
from prebake.report.subject import Subject
from prebake.store.release import REJECTS_FILE, Part

BINS = 40
NAMES_SHOWN = 20


class Histogram(NamedTuple):
    unit: str
    step: float  # a bin's width; the first starts at 0
    counts: list[int]
    overflows: bool  # whether the last bin holds all that is longer
    shortest: float
    median: float
    longest: float


class Reason(NamedTuple):
    code: str
    samples: int
    first: list[dict[str, str]]


def tally(subject: Subject, *keys: str) -> list[dict[str, Any]]:
    """Each group's `rows` and `seconds`, the largest first."""
    groups = subject.rows.group_by(list(keys), use_threads=False).aggregate([([], "count_all"), ("seconds", "sum")])
    groups = groups.rename_columns({"count_all": "rows", "seconds_sum": "seconds"})
    tallies: list[dict[str, Any]] = groups.sort_by([("rows", "descending")]).to_pylist()
    return tallies


def histogram(subject: Subject, frames: list[int]) -> Histogram | None:
    """In seconds, or in `frames` where nothing plays. One very long clip does not squeeze the rest into a bar."""
    seconds = subject.rows["seconds"].to_numpy()
    unit, lengths = ("s", seconds[seconds > 0]) if subject.run and seconds.any() else ("frames", np.array(frames))
    if not lengths.any():
        return None
    shortest, median, most, longest = np.percentile(lengths, [0, 50, 99.5, 100]).tolist()
    step = max(_round_up((longest if longest < 2 * most else most or 1) / BINS), 1 if unit == "frames" else 0)
    counts = np.bincount(np.minimum(lengths / step + 1e-9, BINS).astype(np.intp))
    return Histogram(unit, step, counts.tolist(), longest >= (BINS + 1) * step, shortest, median, longest)


def _round_up(step: float) -> float:
    power = 10.0 ** math.floor(math.log10(step))
    return next(power * digit for digit in (1, 2, 5, 10) if power * digit >= step)


def reasons(subject: Subject) -> Iterator[Reason]:
    release = subject.release
    if not (total := release.samples - release.rows):
        return
    [file] = (each for each in release.other_files if each.path == REJECTS_FILE)
    table = Parts(subject.origin, [Part(**dict(file), split="", rows=total)])
    rejects: pa.Table = table.read(range(total), ["id", "feature", "reason", "detail"])
    for code, samples in release.reject_reasons.items():
        yield Reason(code, samples, rejects.filter(pc.equal(rejects["reason"], code))[:NAMES_SHOWN].to_pylist())
