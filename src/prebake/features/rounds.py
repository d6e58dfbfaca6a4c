"""The order of a recipe's work. It follows from the recipe alone, because a DAG is built before any model is read."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from prebake.features.base import Column
from prebake.features.cutter import Cutter
from prebake.features.feature import Feature
from prebake.features.inputs import FromFeature, FromText
from prebake.options import suggest

MAX_ROUNDS = 4  # a DAG cannot loop
CUT, MEASURE, LAST_ROUND = "cut", "measure", "precompute"


class Round(NamedTuple):
    name: str
    steps: tuple[int, ...]  # positions among the recipe's steps


class Given(NamedTuple):
    step: int
    column: Column


def giver_of(name: str, steps: Sequence[Feature]) -> Given | None:
    """Of a single value, by its name in a row."""
    return next((each for each in _columns(steps) if steps[each.step].prefix + each.column.name == name), None)


def text_filler(steps: Sequence[Feature]) -> Given | None:
    return next((each for each in _columns(steps) if each.column.fills_text), None)


def parent_of(step: int, steps: Sequence[Feature]) -> int | None:
    """The step whose result this one reads."""
    reads = steps[step].reads
    if isinstance(reads, FromFeature):
        earlier = [each.label for each in steps[:step]]
        if reads.name not in earlier:
            advice = f" {suggest(reads.name, earlier)}" if earlier else ""
            raise ValueError(f"{steps[step].label} reads {reads.name!r}, which must come before it.{advice}")
        return earlier.index(reads.name)
    filler = text_filler(steps) if isinstance(reads, FromText) else None
    return filler.step if filler and filler.step != step else None


def judged_after(name: str, steps: Sequence[Feature]) -> Given | None:
    """What must be computed before `keep_if` can judge this column."""
    return text_filler(steps) if name == "text" else giver_of(name, steps)


def arrange(steps: Sequence[Feature], judged: Collection[str]) -> list[Round]:
    """Cutters, then what `keep_if` reads, and then the rest, each as late as it can be."""
    cutters = tuple(step for step, each in enumerate(steps) if isinstance(each, Cutter))
    lineages = {step: _lineage(step, steps) for step in range(len(steps)) if step not in cutters}
    gates = {step for name in judged if (given := judged_after(name, steps)) for step in lineages[given.step]}
    levels = {step: len(lineages[step]) - 1 for step in gates}
    after_gates = max(levels.values(), default=-1) + 1
    for step in lineages.keys() - gates:
        levels[step] = after_gates + len(set(lineages[step]) - gates) - 1
    last = max(after_gates, *levels.values())
    parents = {parent for lineage in lineages.values() for parent in lineage[1:]}
    levels |= dict.fromkeys(lineages.keys() - gates - parents, last)

    names = [MEASURE if level == 0 else f"{MEASURE}_{level + 1}" for level in range(last)] + [LAST_ROUND]
    rounds = [Round(CUT, cutters)] if cutters else []
    rounds += [Round(name, tuple(n for n in lineages if levels[n] == level)) for level, name in enumerate(names)]
    if len(rounds) > MAX_ROUNDS:
        chain = " → ".join(", ".join(steps[step].label for step in each.steps) or "keep_if" for each in rounds)
        raise ValueError(
            f"its work takes {len(rounds)} rounds ({chain}), and a run has at most {MAX_ROUNDS}. "
            "Publish the first part with `keep_media`, and make that the source of a second recipe."
        )
    return rounds


def _lineage(step: int, steps: Sequence[Feature]) -> list[int]:
    """The step, its parent, and so on."""
    lineage = [step]
    while (parent := parent_of(lineage[-1], steps)) is not None:
        if parent in lineage:
            raise ValueError(f"{steps[step].label} and {steps[parent].label} each wait for the other. Take one out.")
        lineage.append(parent)
    return lineage


def _columns(steps: Sequence[Feature]) -> list[Given]:
    return [
        Given(step, column)
        for step, feature in enumerate(steps)
        for column in ([] if isinstance(feature, Cutter) else feature.columns)
        if isinstance(column, Column) and column.is_single
    ]
