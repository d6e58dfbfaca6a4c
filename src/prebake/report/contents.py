"""What the rows hold: codebook use, label shares, and the shares of any column that has few values.

A large release is sampled. Columns are known by their layout, so a third party's kind needs no code here.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prebake.read.layout import Frames, Plain
from prebake.report.exhibits import spread
from prebake.report.subject import Subject

RUNS, RUN_ROWS, RUN_BYTES = 64, 128, 16 << 20
MOST_VALUES = 12
MOST_COLUMNS = 12
PROFILE_BARS = 32

Shares = list[tuple[str, float]]


class Codebook(NamedTuple):
    column: str
    used: int
    perplexity: float
    top_share: float
    profile: list[float]  # use of the codes, from the commonest to the rarest


@dataclass
class Contents:
    rows: int = 0  # that were read
    codes: dict[str, NDArray[np.int64]] = field(default_factory=dict)  # by column, each code's count
    labels: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    values: dict[str, Counter[Any]] = field(default_factory=dict)

    @property
    def codebooks(self) -> list[Codebook]:
        size = max(map(len, self.codes.values()), default=0)
        return [_codebook(column, counts, size) for column, counts in self.codes.items() if counts.any()]

    @property
    def shares(self) -> dict[str, Shares]:
        telling = [(name, each) for name, each in self.values.items() if 1 < len(each) <= self.rows / 2]
        return {
            name: [("(none)" if value is None else str(value), n / counts.total()) for value, n in counts.most_common()]
            for name, counts in [*self.labels.items(), *telling[:MOST_COLUMNS]]
        }


def read_contents(subject: Subject) -> Contents:
    entries, schema = subject.layout.values(), subject.parts.schema()
    layers = [column for entry in entries if isinstance(entry, Frames) and entry.stacked for column in entry.columns]
    plain = [entry.columns[0] for entry in entries if isinstance(entry, Plain)]
    labelled = labelled_columns(subject)
    contents = Contents(
        codes={column: np.zeros(0, np.int64) for column in layers},
        values={column: Counter() for column in plain if schema.field(column).type in (pa.string(), pa.bool_())},
    )
    runs = list(subject.parts.runs(RUN_BYTES, RUN_ROWS))
    for run in (runs[position] for position in spread(len(runs), RUNS)):
        if not (columns := [*layers, *labelled, *contents.values]):
            break
        table = subject.parts.read(run, columns)
        contents.rows += len(table)
        for column, so_far in contents.codes.items():
            counts = np.bincount(pc.list_flatten(table[column]).to_numpy(), minlength=len(so_far))
            counts[: len(so_far)] += so_far
            contents.codes[column] = counts
        for column, labels in labelled.items():
            clips = (subject.layout[column].value(table, row) for row in range(len(table)))
            contents.labels[f"Likeliest label in {column}"].update(likeliest(probs, labels)[0] for probs in clips)
        for column, seen in list(contents.values.items()):
            seen.update(table[column].to_pylist())
            if len(seen) > MOST_VALUES:
                del contents.values[column]
    return contents


def labelled_columns(subject: Subject) -> dict[str, list[str]]:
    """The `probs` of each feature that states its `labels`."""
    return {
        column: labels
        for feature in subject.release.features
        if isinstance(labels := feature.facts.get("labels"), list)
        and isinstance(entry := subject.layout.get(column := feature.prefix + "probs"), Frames)
        and entry.frame_shape == (len(labels),)
    }


def likeliest(probs: NDArray[Any], labels: list[str]) -> tuple[str, float]:
    """By the mean over a clip's frames."""
    means = probs.sum(axis=0, dtype=np.float64) / max(len(probs), 1)
    return str(labels[means.argmax()]), float(means.max())


def _codebook(column: str, counts: NDArray[np.int64], size: int) -> Codebook:
    shares = np.sort(np.pad(counts, (0, size - len(counts))))[::-1] / counts.sum()
    used = shares[shares > 0]
    bars = np.sqrt([each.mean() for each in np.array_split(shares, min(PROFILE_BARS, size))])
    return Codebook(column, len(used), float(np.exp(-used @ np.log(used))), float(used[0]), (bars / bars[0]).tolist())
