"""Counts over all of a release: by source and split, by length, and by reason for rejection."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from prebake.report.numbers import Thinned, round_step
from prebake.report.subject import Subject
from prebake.store.release import REJECTS_FILE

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


class Census:
    def __init__(self, subject: Subject) -> None:
        self._rows, self._seconds = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        self._lengths = Thinned()
        for rows in subject.lengths():
            groups = rows.group_by(["source", "split"], use_threads=False)
            for each in groups.aggregate([([], "count_all"), ("seconds", "sum")]).to_pylist():
                self._rows[each["source"], each["split"]] += each["count_all"]
                self._seconds[each["source"], each["split"]] += each["seconds_sum"]
            if subject.run:  # without one they are means
                seconds = rows["seconds"].to_numpy()
                self._lengths.add(seconds[seconds > 0])

    def tally(self, by_source: bool) -> list[dict[str, Any]]:
        """Each split's `rows` and `seconds`, the largest first."""
        groups: dict[tuple[str, str], dict[str, Any]] = {}
        for (source, split), rows in self._rows.items():
            empty = {"source": source, "split": split, "rows": 0, "seconds": 0}
            group = groups.setdefault((source if by_source else "", split), empty)
            group["rows"] += rows
            group["seconds"] += self._seconds[source, split]
        return sorted(groups.values(), key=lambda group: -group["rows"])

    def histogram(self, frames: list[int]) -> Histogram | None:
        """In seconds, or in `frames` where nothing plays. One very long clip does not squeeze the rest into a bar."""
        unit, lengths = "s", self._lengths
        if not len(lengths.held):
            unit, lengths = "frames", Thinned()
            lengths.add(np.array(frames, float))
        if not lengths.held.any():
            return None
        (median, most), longest = np.percentile(lengths.held, [50, 99.5]).tolist(), lengths.most
        step = max(round_step((longest if longest < 2 * most else most or 1) / BINS), 1 if unit == "frames" else 0)
        counts = np.bincount(np.minimum(lengths.held / step + 1e-9, BINS).astype(np.intp)) * round(lengths.weight)
        return Histogram(unit, step, counts.tolist(), longest >= (BINS + 1) * step, lengths.least, median, longest)


def reasons(subject: Subject) -> list[Reason]:
    found = [Reason(code, samples, []) for code, samples in subject.release.reject_reasons.items()]
    for rejects in subject.listed(REJECTS_FILE) if found else []:
        for code, _, first in found:
            first += rejects.filter(pc.equal(rejects["reason"], code))[: NAMES_SHOWN - len(first)].to_pylist()
    return found
