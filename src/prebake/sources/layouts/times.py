"""A table's times: spans of its files, or what ready-cut clips remember of the recording that they came from."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from prebake.errors import Reject, TerminalError
from prebake.guesses import Guess
from prebake.media.image import IMAGE_SUFFIXES
from prebake.media.kinds import suffix_of
from prebake.media.payload import Seconds, Span
from prebake.media.sound.spans import SPAN_SLACK
from prebake.sources.columns import Columns, find_column, given_column, plain_name
from prebake.sources.reading import PER_SECOND, Reading
from prebake.sources.rows import ListedRow
from prebake.text import printable

LONGEST_SPAN = 1e7  # seconds
ROUNDING_SECONDS = 0.5  # how far a row's length may fall short and still mean the whole file

_WORDS = {
    "start": "offset|start|begin|onset|from|tmin|xmin",
    "end": "end|stop|to|tmax|xmax",
    "duration": "duration|dur",
}
_NAME = (
    r"(?:(?:t|time|timestamp|seg|segment|clip|audio|video|utt|utterance)_?)?(?:{})(?:_?(?:time|timestamp|at))?"
    r"_?[(\[]?(?:s|secs?|seconds?|(?P<ms>ms|msec|millis|milliseconds)|(?P<count>samples?|frames?|idx|index))?[)\]]?"
)
_TIME = re.compile(r"-?\d[\d:.,]*")
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]\d(?:\.\d*)?)")
_UNITS = "For another unit, give the source `times: milliseconds`, or how many make a second, as in `times: 16000`."


@dataclass(frozen=True)
class TimeColumns:
    start: str
    end: str | None
    duration: str | None
    per_second: float | None  # None for a count at a rate that nobody has stated
    is_format: bool  # NeMo's `offset` and `duration`, which a video's table may have too
    reading: Reading

    @classmethod
    def among(
        cls, names: Collection[str], columns: Columns, reading: Reading, is_nemo: bool, where: str
    ) -> Self | None:
        """`is_nemo` says that `offset` and `duration` mean what they do there."""
        if (unit := reading.told.times) is False:
            return None
        given = {role: given_column(role, name, names, where) for role in _WORDS if (name := getattr(columns, role))}
        found = {role: _named(words, names) for role, words in _WORDS.items()}
        offset = find_column("offset", names)
        if offset and (onset := find_column("onset", names)):  # as lists of sound events have it
            found |= {"start": onset, "end": offset}
        elif is_nemo and not given and (offset or not found["start"]):
            duration = find_column("duration", names) or "duration"
            end = found["end"] if offset and duration not in names else None
            return cls(offset or "offset", end, duration, _per_second(unit or 1), not end, reading)
        if "duration" in given:
            found["end"] = None
        if not (start := (chosen := found | given)["start"]):
            if unit or given:
                raise TerminalError(f"{where} has no column of start times. Name it with `columns: {{start: ...}}`.")
            return None
        per_second = _per_second(unit) if unit else _per_second_by_name(start)
        return cls(start, chosen["end"], chosen["duration"], per_second, False, reading)

    def apply(self, rows: list[ListedRow]) -> None:
        """Rows that give one file different times are spans. For any other, the file's length will tell."""
        timed = [row for row in rows if row.metadata.get(self.start) is not None]
        if not self.is_format:
            timed = [row for row in timed if suffix_of(row.name) not in IMAGE_SUFFIXES]
            if not any(_TIME.fullmatch(str(row.metadata[self.start])) for row in timed):  # dates, or `from: en`
                return
        firsts: dict[str, ListedRow] = {}
        parted = {row.name for row in timed if self._said(firsts.setdefault(row.name, row)) != self._said(row)}
        if not self.is_format:
            for row in timed:
                self._by_length(row, is_sure=row.name in parted or bool(self.reading.told.times))
            return
        from_zero = {(row.key or row.name, span) for row in timed if (span := self._span(row)) and not span.offset}
        for row in rows:
            if (
                row.metadata.get(self.start) is None
                and from_zero
                and (row.key or row.name, self._span(row)) in from_zero
            ):
                row.metadata[self.start] = 0.0  # else the two could get one id, once the file is measured
            self._as_nemo_would(row, is_sure=row.name in parted or bool(self.reading.told.times))

    def _as_nemo_would(self, row: ListedRow, is_sure: bool) -> None:
        span, values = self._span(row), row.metadata
        if values.get(self.start) is None:
            row.likely_span, row.measured = span, _if_shorter
        elif span is None:
            self._reject(row)
        else:
            row.span = span
            row.measured = None if is_sure else partial(self._unless_ready_cut, row.place)
        for column in values.keys() & {self.start, str(self.duration)}:  # as numbers, however they were written
            values[column] = None if values[column] is None else self._seconds(values[column])

    def _unless_ready_cut(self, place: str, row: ListedRow, seconds: Seconds) -> None:
        if (span := row.span) and not _fits(span, seconds) and abs((span.duration or 0) - seconds) <= SPAN_SLACK:
            row.span = None
            self._say_kept(place, row, seconds, span)

    def _by_length(self, row: ListedRow, is_sure: bool) -> None:
        if not is_sure:
            if self._last(row) is not None:
                row.likely_span, row.measured = self._span(row), partial(self._if_it_fits, row.place)
        elif self.per_second is None:
            raise TerminalError(f"{row.place} gives a part of {row.name!r} by {self.start!r}, not seconds. {_UNITS}")
        elif not (self.end or self.duration):
            raise TerminalError(
                f"{row.place} gives a part of {row.name!r} by {self.start!r}, and no column says where it ends. "
                "Add `end`, or name it with `columns: {end: ...}` or `columns: {duration: ...}`."
            )
        else:
            row.measured = partial(self._doubt_the_unit, row.place)
            self.make_span(row)

    def make_span(self, row: ListedRow) -> None:
        if span := self._span(row):
            self._select(row, span)
        else:
            self._reject(row)

    def _if_it_fits(self, place: str, row: ListedRow, seconds: Seconds) -> None:
        span = row.likely_span
        if span and _fits(span, seconds) and seconds > (span.duration or seconds - span.offset) + ROUNDING_SECONDS:
            taken = f"{self._said(row)} select a span of its file, which lasts {seconds:.2f} s"
            unit = "milliseconds" if self.per_second == 1000 else "seconds"
            self.reading.guess(Guess(place, taken, {"times": unit}, "`times: false` keeps whole files."))
            self._select(row, span)
        else:
            self._say_kept(place, row, seconds, span)

    def _say_kept(self, place: str, row: ListedRow, seconds: Seconds, span: Span | None) -> None:
        taken = f"{self._said(row)} stay metadata, and the sample is its whole file, which lasts {seconds:.2f} s"
        if span and _fits(span, seconds):  # which says nothing of the other rows
            self.reading.guess(Guess(place, taken, {}, "`times: seconds` makes each row a span."), "whole")
        else:
            self.reading.guess(Guess(place, taken, {"times": False}, _UNITS))

    def _doubt_the_unit(self, place: str, row: ListedRow, seconds: Seconds) -> None:
        if row.span and not self.reading.told.times and row.span.offset + (row.span.duration or 0) > 10 * seconds:
            taken = f"its times are seconds, though they reach far past the {seconds:.2f} s of its file"
            self.reading.guess(Guess(place, taken, {}, _UNITS), "unit")

    def _select(self, row: ListedRow, span: Span) -> None:
        row.span, values = span, row.metadata
        own = {"file_name": printable(row.name), "offset": span.offset, "duration": span.duration}
        for name in own.keys() & values.keys() - {self.start, None if self.end else self.duration}:
            values[f"source_{name}"] = values.pop(name)
        values |= own

    def _reject(self, row: ListedRow) -> None:
        row.key = f"{row.key or row.name}#{row.metadata.get(self.start)}-{self._last(row)}"
        row.content = Reject("bad_span", "its times must be seconds or clock times, in order, and not negative")

    def _said(self, row: ListedRow) -> str:
        return f"{self.start} {row.metadata.get(self.start)} and {self.end or self.duration} {self._last(row)}"

    def _last(self, row: ListedRow) -> Any:
        return row.metadata.get(self.end or self.duration or "")

    def _span(self, row: ListedRow) -> Span | None:
        """As NeMo has it, a duration of 0 runs to the end. So does a row with no end."""
        start, length = self._seconds(row.metadata.get(self.start)), self._seconds(last := self._last(row))
        if self.end and last is not None:
            length = round(length - start, 6) or math.nan
        return Span(start, length or None) if start >= 0 and length >= 0 else None

    def _seconds(self, value: Any) -> Seconds:
        written = value.replace(",", ".") if isinstance(value, str) else value or 0
        try:
            if isinstance(written, str) and (clock := _CLOCK.fullmatch(written)):
                seconds = round(3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3]), 6)
            else:
                seconds = float(written or 0) / (self.per_second or math.nan) + 0.0
        except (TypeError, ValueError, OverflowError):
            return math.nan
        return seconds if seconds < LONGEST_SPAN else math.nan


def _named(words: str, names: Collection[str]) -> str | None:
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
    name = re.fullmatch(_NAME.format(_WORDS["start"]), plain_name(column))
    return 1 if not name else None if name["count"] else 1000 if name["ms"] else 1


def _fits(span: Span, seconds: Seconds) -> bool:
    return span.offset < seconds and span.offset + (span.duration or 0) <= seconds + SPAN_SLACK


def _if_shorter(row: ListedRow, seconds: Seconds) -> None:
    if (span := row.likely_span) and seconds > (span.duration or math.inf) + ROUNDING_SECONDS:
        row.span = span
