"""Runs a kind that is only a function, and lets nothing into the cache that its columns do not describe."""

import re
import reprlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from prebake.errors import Reject, TerminalError
from prebake.features.base import Column, Encoder, Input
from prebake.features.invariants import non_finite_rows
from prebake.media.payload import Payload
from prebake.store.cache import Row
from prebake.store.cells import cell_of

if TYPE_CHECKING:
    from prebake.features.feature import Feature

BatchFunction = Callable[[list[Any]], Sequence[Row | Reject]]


def check_columns(kind: str, columns: Sequence[Column]) -> None:
    names = {each.name for each in columns if isinstance(each, Column) and isinstance(each.type, pa.DataType)}
    if not columns or len(names) < len(columns) or not all(re.fullmatch(r"[A-Za-z]\w*", name) for name in names):
        raise TerminalError(
            f"The kind {kind} must set `columns` to a list of Column(name, a pyarrow type, meaning). "
            "Give each a name of its own: a letter, then letters, digits and '_'."
        )


class FunctionEncoder(Encoder[Input]):
    def __init__(self, feature: "Feature", model: Path | None, device: str) -> None:
        self._kind, self._types = feature.kind, {column.name: column.type for column in feature.columns}
        self._decode, self.batch_seconds = feature.make_decoder(), feature.batch_seconds or 0.0
        self._running: Callable[[], AbstractContextManager[None]] = nullcontext
        if "torch" in feature.needs:
            from prebake.features.device import choose_device, inference

            device, self._running = choose_device(device).type, inference
        self.device = "cuda" if device == "cuda" else "cpu"
        self._function = feature.load(model, self.device)

    def prepare(self, payload: Payload) -> Input:
        return self._decode(payload)

    def encode(self, batch: Sequence[Input]) -> list[Row | Reject]:
        try:
            with self._running():
                rows = list(self._function(list(batch)))
        except Reject as reject:
            if len(batch) > 1:  # it does not say whose it is
                return [row for clip in batch for row in self.encode([clip])]
            rows = [reject]
        if len(rows) != len(batch):
            raise TerminalError(f"The kind {self._kind} gave {len(rows)} rows for {len(batch)} clips. Give one each.")
        return [Reject(str(row.reason), str(row.detail)) if isinstance(row, Reject) else self._row(row) for row in rows]

    def _row(self, row: Any) -> Row | Reject:
        if not (isinstance(row, Mapping) and row.keys() == self._types.keys()):
            found = list(row) if isinstance(row, Mapping) else type(row).__name__
            raise TerminalError(f"The kind {self._kind} gave {found}. Give a dict of its columns, {list(self._types)}.")
        cells = {name: self._cell(name, row[name]) for name in self._types}
        if name := next((name for name, cell in cells.items() if non_finite_rows(cell).any()), None):
            return Reject("non_finite", f"`{name}` holds NaN, or a number too large for its type")
        return cells

    def _cell(self, name: str, value: Any) -> pa.Array:
        """A copy, because the function may use its buffer again."""
        kind, is_array = self._types[name], isinstance(value, np.ndarray)
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError, TypeError, ValueError, OverflowError):
            if is_array and value.ndim in (1, 2):
                return cell_of(np.array(value, order="C"), kind)
            if value is not None:
                plain = [value.tolist() if is_array else value]
                # Told the type, Arrow cuts 1.5 to 1 in silence. A cast refuses.
                return pa.array(plain).cast(kind) if _holds_integers(kind) else pa.array(plain, kind)
        found = f"a {value.dtype} array of shape {list(value.shape)}" if is_array else reprlib.repr(value)
        raise TerminalError(
            f"The kind {self._kind} gave {found} for `{name}`, whose type is {kind}. "
            "Give a Python value or a NumPy array that fits."
        )


def _holds_integers(kind: pa.DataType) -> bool:
    return _holds_integers(kind.field(0).type) if kind.num_fields == 1 else bool(pa.types.is_integer(kind))
