"""Which of a table's columns hold times, and what their values are in seconds."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from prebake.errors import TerminalError
from prebake.media.payload import Seconds, Span
from prebake.sources.columns import Columns, find_column, given_column, plain_name
from prebake.sources.reading import PER_SECOND, Told

LONGEST_SPAN = 1e7  # seconds

_WORDS = {
    "start": "offset|start|begin|onset|from|tmin|xmin|t0",
    "end": "end|stop|to|tmax|xmax|t1",
    "duration": "duration|dur|length",
}
_NAME = (
    r"(?:(?:t|time|timestamp|seg|segment|clip|audio|video|utt|utterance)_?)?(?:{})(?:_?(?:time|timestamp|at))?"
    r"_?[(\[]?(?:s|secs?|seconds?|(?P<ms>ms|msec|millis|milliseconds)|(?P<us>us|microseconds)"
    r"|(?P<count>samples?|frames?|idx|index))?[)\]]?"
)
_WITH_UNIT = re.compile(r"(\d*\.?\d+) ?(?:(ms)|s|sec)")
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]\d(?:\.\d*)?)")


@dataclass(frozen=True)
class TimeColumns:
    start: str
    end: str | None
    duration: str | None
    per_second: float | None  # None for a count at a rate that nobody has stated
    is_nemo: bool = False  # NeMo's `offset` and `duration`, which a video's table may have too
    last_per_second: float | None = None  # of the end or the duration, if its name gives another unit

    @classmethod
    def among(cls, names: Collection[str], columns: Columns, told: Told, is_nemo: bool, where: str) -> Self | None:
        """`is_nemo` says that `offset` and `duration` mean what they do there."""
        if (unit := told.times) is False:
            return None
        given = {role: given_column(role, name, names, where) for role in _WORDS if (name := getattr(columns, role))}
        found = {role: _named(words, tuple(names)) for role, words in _WORDS.items()}
        offset = find_column("offset", names)
        if offset and (onset := find_column("onset", names)):  # as lists of sound events have it
            found |= {"start": onset, "end": offset}
        elif is_nemo and not given and (offset or not found["start"]):
            duration = find_column("duration", names) or "duration"
            end = found["end"] if offset and duration not in names else None
            return cls(offset or "offset", end, duration, _per_second(unit or 1), not end)
        if "duration" in given:
            found["end"] = None
        if not (start := (chosen := found | given)["start"]):
            if unit or given:
                raise TerminalError(f"{where} has no column of start times. Name it with `columns: {{start: ...}}`.")
            return None
        if unit:
            return cls(start, chosen["end"], chosen["duration"], _per_second(unit))
        first, last = (_per_second_by_name(name or "") for name in (start, chosen["end"] or chosen["duration"]))
        return cls(start, chosen["end"], chosen["duration"], last and first, last_per_second=last)

    def said(self, values: Mapping[str, Any]) -> str:
        return f"{self.start} {values.get(self.start)} and {self.end or self.duration or 'end'} {self.last(values)}"

    def first(self, values: Mapping[str, Any]) -> Any:
        """An end with no start still marks a part of the file. A duration with none is only the file's length."""
        start = values.get(self.start)
        return values.get(self.end or "") if start is None else start

    def last(self, values: Mapping[str, Any]) -> Any:
        return values.get(self.end or self.duration or "")

    def span(self, values: Mapping[str, Any]) -> Span | None:
        """As NeMo has it, a duration of 0 runs to the end. So does a row with no end."""
        start, length = self.seconds(values.get(self.start)), self.seconds(last := self.last(values), is_last=True)
        start = start if self.is_nemo else round(start, 6)
        if self.end and last is not None:
            length = round(length - start, 6) or math.nan
        return Span(start, length or None) if start >= 0 and length >= 0 else None

    def seconds(self, value: Any, is_last: bool = False) -> Seconds:
        per_second = self.per_second and ((is_last and self.last_per_second) or self.per_second)
        written = value if isinstance(value, int | float) else str(value or 0).replace(",", ".")
        try:
            if isinstance(written, str) and (clock := _CLOCK.fullmatch(written)):
                seconds = round(3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3]), 6)
            elif isinstance(written, str) and (number := _WITH_UNIT.fullmatch(written)):
                seconds = float(number[1]) / (1000 if number[2] else 1)
            else:
                seconds = float(written or 0) / (per_second or math.nan) + 0.0
        except (TypeError, ValueError, OverflowError):
            return math.nan
        return seconds if seconds < LONGEST_SPAN else math.nan


SECONDS = TimeColumns("start", "end", None, per_second=1)


@lru_cache(64)
def _named(words: str, names: tuple[str, ...]) -> str | None:
    """Seconds come before a count, and an earlier word before a later."""
    matches = [
        (match["count"] is not None, rank, name)
        for rank, word in enumerate(words.split("|"))
        for name in names
        if (match := re.fullmatch(_NAME.format(word), plain_name(name)))
    ]
    return min(matches)[2] if matches else None


def _per_second(unit: str | float) -> float:
    return PER_SECOND[unit] if isinstance(unit, str) else unit


def _per_second_by_name(column: str) -> float | None:
    name = re.fullmatch(_NAME.format("|".join(_WORDS.values())), plain_name(column))
    return 1 if not name else None if name["count"] else 1000 if name["ms"] else 1_000_000 if name["us"] else 1
