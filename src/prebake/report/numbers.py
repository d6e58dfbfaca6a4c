"""Numbers for a histogram: read from any column, and held in bounded memory."""

import math
import re
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prebake.read.preview import describe
from prebake.sources.filters import comparable
from prebake.store.roles import is_number

MOST_HELD = 100_000
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?$"

Numbers = NDArray[np.float64]


class Thinned:
    """All the numbers that it is given, until they are too many, and then every second, every fourth and so on."""

    def __init__(self, weight: float = 1) -> None:
        """Each number that is given stands for `weight` of them."""
        self.held: Numbers = np.empty(0)
        self.least, self.most = math.inf, -math.inf
        self._weight, self._step, self._given = weight, 1, 0

    @property
    def weight(self) -> float:
        """Of one that is held."""
        return self._weight * self._step

    def add(self, numbers: Numbers) -> None:
        numbers = numbers[np.isfinite(numbers)]
        self.least, self.most = float(numbers.min(initial=self.least)), float(numbers.max(initial=self.most))
        self.held = np.concatenate([self.held, numbers[-self._given % self._step :: self._step]])
        self._given += len(numbers)
        while len(self.held) > MOST_HELD:
            self.held, self._step = self.held[::2], 2 * self._step


def numbers_in(column: pa.Array | pa.ChunkedArray) -> Numbers:
    """NaN for a null, and for a text that is no number. A float32 is taken as it prints, as `keep_if` takes it."""
    if column.type == pa.float32():
        column = column.cast(pa.string())
    elif not is_number(column.type):
        text = pc.utf8_trim_whitespace(column.cast(pa.string()))
        column = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None)
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def thresholds_of(condition: Any) -> list[float]:
    """The ends of the ranges in a condition of `keep_if`."""
    if not isinstance(condition, dict):
        return []
    ends = (comparable(condition.get(end)) for end in ("min", "max"))
    own = {float(end) for end in ends if isinstance(end, Decimal) and end.is_finite()}
    return sorted(own.union(thresholds_of(condition.get("not"))))


def in_brief(value: object) -> str:
    """A fraction, or a long one that was stored as text, to four digits."""
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,4}\.[0-9]{5,}", value):
        value = float(value)
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1e4 else describe(value)


def round_step(step: float) -> float:
    """Up to 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(step))
    return next(power * digit for digit in (1, 2, 5, 10) if power * digit >= step)
