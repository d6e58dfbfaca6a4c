"""From the probability of speech at each tick to spans of the wanted lengths. All times are in ticks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# Ticks in a second. One is a whole number of samples at the usual rates, and DNSMOS is fastest on whole ticks.
TICKS = 50
HYSTERESIS = 0.15  # speech ends this far below the threshold, as in silero-vad
SHORTEST_SOUND = TICKS // 4  # alone, anything shorter is a click or a breath
PAUSE_SHAPE = np.bartlett(31) / np.bartlett(31).sum()  # so that a long pause is quieter than a short one
MOST_PIECES = 32  # in one longest span's time; this keeps the search for pauses linear

Chances = NDArray[np.floating]
Ticks = NDArray[np.int64]


@dataclass(frozen=True)
class Rules:
    threshold: float
    shortest: int
    longest: int
    pause: int
    join: int
    padding: int


def find_spans(chances: Chances, rules: Rules) -> Iterator[tuple[int, int]]:
    speaking = _speaking(chances, rules.threshold)
    starts, ends = np.flatnonzero(np.diff(speaking, prepend=False, append=False)).reshape(-1, 2).T
    starts, ends = _joined(starts, ends, starts[1:] - ends[:-1] < rules.pause)
    heard = ends - starts >= SHORTEST_SOUND
    if not heard.any():
        return
    starts, ends = _with_short_ones_joined(starts[heard], ends[heard], len(chances), rules)
    activity = chances + np.convolve(np.pad(chances, len(PAUSE_SHAPE) // 2, "edge"), PAUSE_SHAPE, "valid")
    for low, start, end, high in zip(
        *(each.tolist() for each in _padded(starts, ends, len(chances), rules)), strict=True
    ):
        if end - start >= rules.shortest:
            for first, last in _split(activity, start, end, rules):
                yield from _trimmed(speaking, first, last, rules)
        elif 2 * (end - start) >= rules.shortest:
            yield from _widened(low, start, end, high, rules.shortest)


def _speaking(chances: Chances, threshold: float) -> NDArray[np.bool_]:
    """Between the two thresholds, a tick is what the one before it was."""
    above, below = chances >= threshold, chances < max(threshold - HYSTERESIS, threshold / 2)
    last_certain = np.maximum.accumulate(np.where(above | below, np.arange(len(chances)), 0))
    speaking: NDArray[np.bool_] = above[last_certain]
    return speaking


def _joined(starts: Ticks, ends: Ticks, bridged: NDArray[np.bool_]) -> tuple[Ticks, Ticks]:
    gaps = np.flatnonzero(bridged)
    return np.delete(starts, gaps + 1), np.delete(ends, gaps)


def _padded(starts: Ticks, ends: Ticks, total: int, rules: Rules) -> tuple[Ticks, Ticks, Ticks, Ticks]:
    """Each stretch, between the bounds of its room. Neighbours have half of the pause each."""
    borders = np.concatenate([[0], (ends[:-1] + starts[1:]) // 2, [total]])
    low, high = borders[:-1], borders[1:]
    return low, np.maximum(starts - rules.padding, low), np.minimum(ends + rules.padding, high), high


def _with_short_ones_joined(starts: Ticks, ends: Ticks, total: int, rules: Rules) -> tuple[Ticks, Ticks]:
    """The shortest pauses are bridged first, so each joins its nearer neighbour."""
    _, begins, stops, _ = _padded(starts, ends, total, rules)
    pauses = starts[1:] - ends[:-1]
    bridged = np.zeros(len(pauses), bool)
    other_end = list(range(len(starts)))  # for the first and the last stretch of each group
    for gap in np.argsort(pauses, kind="stable")[: np.count_nonzero(pauses <= rules.join)].tolist():
        first, last = other_end[gap], other_end[gap + 1]
        if min(stops[gap] - begins[first], stops[last] - begins[gap + 1]) < rules.shortest:
            bridged[gap], other_end[first], other_end[last] = True, last, first
    return _joined(starts, ends, bridged)


def _split(activity: Chances, start: int, end: int, rules: Rules) -> Iterator[tuple[int, int]]:
    """Some cut must fall within the longest span of `start`. It is the quietest that leaves a usable rest."""
    while end - start > rules.longest:
        cuts = np.arange(start + rules.longest, start + max(rules.shortest, rules.longest // MOST_PIECES) - 1, -1)
        pieces = -((cuts - end) // rules.longest)  # the fewest that the rest could be
        usable = cuts[pieces * rules.shortest <= end - cuts]
        cuts = usable if len(usable) else cuts
        cut = int(cuts[activity[cuts].argmin()])
        yield start, cut
        start = cut
    yield start, end


def _trimmed(speaking: NDArray[np.bool_], start: int, end: int, rules: Rules) -> Iterator[tuple[int, int]]:
    """A piece that was cut in a pause keeps only its padding of it."""
    if len(speech := start + np.flatnonzero(speaking[start:end])):
        first, last = max(int(speech[0]) - rules.padding, start), min(int(speech[-1]) + 1 + rules.padding, end)
        yield from _widened(start, first, last, end, rules.shortest)


def _widened(low: int, start: int, end: int, high: int, shortest: int) -> Iterator[tuple[int, int]]:
    """To the shortest length, if there is room for that between `low` and `high`."""
    length = max(end - start, shortest)
    if length <= high - low:
        start = min(max((start + end - length) // 2, low), high - length)
        yield start, start + length
