"""A table's times: spans of its files, or what ready-cut clips remember of the recording that they came from."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from prebake.errors import Reject, TerminalError
from prebake.guesses import Guess
from prebake.media.image import IMAGE_SUFFIXES
from prebake.media.kinds import suffix_of
from prebake.media.payload import Seconds, Span
from prebake.media.sound.spans import SPAN_SLACK
from prebake.sources.columns import Columns
from prebake.sources.reading import PER_SECOND, Reading
from prebake.sources.rows import ListedRow
from prebake.sources.tables.time_columns import TimeColumns
from prebake.text import printable

ROUNDING_SECONDS = 0.5  # how far a row's length may fall short and still mean the whole file

_TIME = re.compile(r"-?[.,]?\d[\d:.,]*([eE][+-]?\d+)? ?(m?s|sec)?")
_UNITS = "For another unit, give the source `times: milliseconds`, or how many make a second, as in `times: 16000`."


def apply_times(tables: list[tuple[TimeColumns, list[ListedRow]]], reading: Reading) -> None:
    """Rows that give one file different times are spans. For any other, the file's length will tell."""
    firsts: dict[str, str] = {}
    parted = {
        row.name
        for columns, rows in tables
        for row in rows
        if firsts.setdefault(row.name, said := columns.said(row.metadata)) != said
    }
    _start_twins_at_zero([(columns, row) for columns, rows in tables if columns.is_nemo for row in rows])
    for columns, rows in tables:
        judge = _Judge(columns, reading)
        for row in rows if columns.is_nemo else _timed(columns, rows):
            is_sure = row.name in parted or bool(reading.told.times)
            (judge.as_nemo_would if columns.is_nemo else judge.by_length)(row, is_sure)


def timer(names: Collection[str], columns: Columns, reading: Reading, where: str) -> Callable[[ListedRow], ListedRow]:
    """For rows that come one at a time, each with media of its own. `names` are their columns."""
    times = TimeColumns.among(names, columns, reading.told, False, where)

    def timed(row: ListedRow) -> ListedRow:
        if times and not isinstance(row.content, Reject) and _timed(times, [row]):
            _Judge(times, reading).by_length(row, is_sure=bool(reading.told.times))
        return row

    return timed


def make_span(row: ListedRow, columns: TimeColumns) -> None:
    """Of the times in its metadata, which gains `file_name`, `offset` and `duration`."""
    values = row.metadata
    if not (span := columns.span(values)):
        _reject(row, columns)
        return
    row.span, own = span, {"file_name": printable(row.name), "offset": span.offset, "duration": span.duration}
    for name in own.keys() & values.keys() - {columns.start, None if columns.end else columns.duration}:
        values[f"source_{name}"] = values.pop(name)
    values |= own


def _timed(columns: TimeColumns, rows: list[ListedRow]) -> list[ListedRow]:
    timed = [row for row in rows if columns.first(row.metadata) is not None]
    are_times = any(_TIME.fullmatch(str(columns.first(row.metadata))) for row in timed)  # not dates, or `from: en`
    return [row for row in timed if are_times and suffix_of(row.name) not in IMAGE_SUFFIXES]


def _start_twins_at_zero(rows: list[tuple[TimeColumns, ListedRow]]) -> None:
    """`{duration: 2}` may turn out to be `{offset: 0, duration: 2}`, and two rows must not have one id."""
    timed = ((columns, row) for columns, row in rows if row.metadata.get(columns.start) is not None)
    spans = ((row.key or row.name, columns.span(row.metadata)) for columns, row in timed)
    from_zero = {(key, span) for key, span in spans if span and not span.offset}
    for columns, row in rows if from_zero else ():
        if row.metadata.get(columns.start) is None and (row.key or row.name, columns.span(row.metadata)) in from_zero:
            row.metadata[columns.start] = 0.0


@dataclass(frozen=True)
class _Judge:
    columns: TimeColumns
    reading: Reading

    def as_nemo_would(self, row: ListedRow, is_sure: bool) -> None:
        span, values = self.columns.span(row.metadata), row.metadata
        if values.get(self.columns.start) is None:
            row.likely_span, row.measured = span, _if_shorter
        elif span is None:
            _reject(row, self.columns)
        else:
            row.span = span
            row.measured = None if is_sure else partial(self._unless_ready_cut, row.place)
        for column in values.keys() & {self.columns.start, str(self.columns.duration)}:  # however they were written
            values[column] = None if values[column] is None else self.columns.seconds(values[column])

    def _unless_ready_cut(self, place: str, row: ListedRow, seconds: Seconds) -> None:
        if (span := row.span) and not _fits(span, seconds) and abs((span.duration or 0) - seconds) <= SPAN_SLACK:
            row.span = None
            self._say_kept(place, row, seconds, span)

    def by_length(self, row: ListedRow, is_sure: bool) -> None:
        if not is_sure:
            row.likely_span = None if self.columns.last(row.metadata) is None else self.columns.span(row.metadata)
            row.measured = partial(self._if_it_fits, row.place)
        elif self.columns.per_second is None:
            raise TerminalError(f"{row.place} gives {self.columns.start!r}, which is not in seconds. {_UNITS}")
        elif not (self.columns.end or self.columns.duration):
            raise TerminalError(
                f"{row.place} gives a part of {row.name!r} by {self.columns.start!r}, and not where it ends. "
                "Add `end`, or name it with `columns: {end: ...}` or `columns: {duration: ...}`."
            )
        else:
            row.measured = partial(self._doubt_the_unit, row.place)
            make_span(row, self.columns)

    def _if_it_fits(self, place: str, row: ListedRow, seconds: Seconds) -> None:
        span = row.likely_span
        if span and _fits(span, seconds) and seconds > (span.duration or seconds - span.offset) + ROUNDING_SECONDS:
            taken = f"{self.columns.said(row.metadata)} select a span of its file, which lasts {seconds:.2f} s"
            rates = {self.columns.per_second, self.columns.last_per_second or self.columns.per_second}
            setting = next(({"times": unit} for unit, rate in PER_SECOND.items() if rates == {rate}), {})
            self.reading.guess(Guess(place, taken, setting, "`times: false` keeps whole files."))
            make_span(row, self.columns)
        else:
            self._say_kept(place, row, seconds, span)

    def _say_kept(self, place: str, row: ListedRow, seconds: Seconds, span: Span | None) -> None:
        times = self.columns.said(row.metadata)
        taken = f"{times} stay metadata, and the sample is its whole file, which lasts {seconds:.2f} s"
        if span and _fits(span, seconds):  # which says nothing of the other rows
            self.reading.guess(Guess(place, taken, {}, "`times: seconds` makes each row a span."), "whole")
        else:
            self.reading.guess(Guess(place, taken, {"times": False}, _UNITS))

    def _doubt_the_unit(self, place: str, row: ListedRow, seconds: Seconds) -> None:
        if row.span and not self.reading.told.times and row.span.offset + (row.span.duration or 0) > 10 * seconds:
            taken = f"its times are seconds, though they reach far past the {seconds:.2f} s of its file"
            self.reading.guess(Guess(place, taken, {}, _UNITS), "unit")


def _reject(row: ListedRow, columns: TimeColumns) -> None:
    row.key = f"{row.key or row.name}#{row.metadata.get(columns.start)}-{columns.last(row.metadata)}"
    row.content = Reject("bad_span", "its times must be seconds or clock times, in order, and not negative")


def _fits(span: Span, seconds: Seconds) -> bool:
    return span.offset < seconds and span.offset + (span.duration or 0) <= seconds + SPAN_SLACK


def _if_shorter(row: ListedRow, seconds: Seconds) -> None:
    if (span := row.likely_span) and seconds > (span.duration or math.inf) + ROUNDING_SECONDS:
        row.span = span
