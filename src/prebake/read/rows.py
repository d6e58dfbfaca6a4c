"""Rows as training code gets them: dictionaries of plain values, and tensors that own their memory."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import torch

from prebake.read.layout import ColumnLayout, Entry, Plain, TimedColumns, stored_columns
from prebake.read.origins import FolderOrigin
from prebake.read.parts import Parts

TensorRow = dict[str, Any]
TIME_AXIS = "prebake_time_axis"  # an attribute of a row's tensor, for `collate`; None if it has no time


class Rows:
    def __init__(self, parts: Parts, layout: ColumnLayout) -> None:
        self.parts, self.layout = parts, layout
        self.timed = {name: entry for name, entry in layout.items() if isinstance(entry, TimedColumns)}
        on_disk = isinstance(parts.origin, FolderOrigin)  # the Hub is better asked for many rows at once
        self._halves = [name for name, entry in self.timed.items() if on_disk and entry.number_type == pa.float16()]
        self._last_group: tuple[range, pa.Table] = (range(0), None)

    def at(self, position: int) -> TensorRow:
        group, table = self._last_group
        if position not in group:
            group = self.parts.group_around(position)
            if self._halves and len(group) == 1:
                return self._lone_row(position)
            table = self.parts.read(group, stored_columns(self.layout))
            self._last_group = group, table
        return _make_row(self.layout, table, position - group.start)

    def of(self, run: range) -> Iterator[TensorRow]:
        """Consecutive rows of one part, each made when it is asked for: decoded images can be far larger."""
        if self._halves:
            return map(self.at, run)
        table = self.parts.read(run, stored_columns(self.layout))
        return (_make_row(self.layout, table, number) for number in range(len(run)))

    def _lone_row(self, position: int) -> TensorRow:
        quick = self.parts.halves(position, self._halves)
        rest = [column for column in stored_columns(self.layout) if column not in quick]
        table = self.parts.read(range(position, position + 1), rest)
        row = _make_row({name: entry for name, entry in self.layout.items() if name not in quick}, table, 0)
        row |= {name: _given(self.timed[name], self.timed[name].shaped(flat, table, 0)) for name, flat in quick.items()}
        return {name: row[name] for name in self.layout}


def tensor_bytes(row: TensorRow) -> int:
    return sum(value.nbytes for value in row.values() if isinstance(value, torch.Tensor))


def _make_row(layout: ColumnLayout, table: pa.Table, number: int) -> TensorRow:
    return {name: _given(entry, entry.value(table, number)) for name, entry in layout.items()}


def _given(entry: Entry, value: Any) -> Any:
    if isinstance(entry, Plain):
        return value
    tensor = torch.from_numpy(value)
    setattr(tensor, TIME_AXIS, entry.time_axis)
    return tensor
