"""Runs any kind, and lets nothing into the cache that its columns do not describe."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from prebake.errors import Reject, TerminalError
from prebake.features.base import BatchFunction, Encoder
from prebake.features.feature import Feature
from prebake.features.inputs import FromMedia
from prebake.features.invariants import non_finite_rows
from prebake.features.models import model_path
from prebake.media.payload import Seconds
from prebake.store.cache import Row
from prebake.store.cells import Cell, cell_of
from prebake.store.run import ModelFiles


class Ready(NamedTuple):
    """One sample, as its encoder takes it."""

    clip: Any

    @property
    def seconds(self) -> Seconds:
        """How long the media plays. Batches are sorted and sized by it."""
        return float(getattr(self.clip, "seconds", 0))


class LoadedFeature:
    def __init__(self, feature: Feature, model: ModelFiles | None, device: str) -> None:
        """`device` is the recipe's: auto, cpu or cuda."""
        path = model_path(feature, model)
        spec = feature.describe(path)
        self._kind, self._types = feature.kind, {field.name: field.type for field in spec.schema}
        self._running: Callable[[], AbstractContextManager[None]] = nullcontext
        if type(feature).load is Feature.load:
            device = "cpu"
        if "torch" in spec.needs:
            from prebake.features.device import choose_device, inference

            device, self._running = choose_device(device).type, inference
        device = "cuda" if device == "cuda" else "cpu"
        loaded = feature.load(path, device)
        self.encoder: Encoder[Any] = loaded if isinstance(loaded, Encoder) else _Function(loaded)
        self.device, self.lanes = str(self.encoder.device or device), self.encoder.lanes
        own_budget = self.encoder.batch_seconds
        self.batch_seconds = (feature.batch_seconds or 0.0) if own_budget is None else own_budget
        reads_media = isinstance(feature.reads, FromMedia)
        self._decode = (self.encoder.decode or feature.make_decoder()) if reads_media else None

    def prepare(self, given: Any) -> Ready:
        """From a sample's file, its text or an earlier feature's row. It may raise `Reject`."""
        return Ready(self.encoder.prepare(self._decode(given) if self._decode else given))

    def encode(self, batch: Sequence[Ready]) -> list[Row | Reject]:
        try:
            with self._running():
                rows = list(self.encoder.encode([each.clip for each in batch]))
        except Reject as reject:
            if len(batch) > 1:  # it does not say whose it is
                return [row for clip in batch for row in self.encode([clip])]
            rows = [reject]
        if len(rows) != len(batch):
            raise TerminalError(f"The kind {self._kind} gave {len(rows)} rows for {len(batch)} clips. Give one each.")
        return [row.plain() if isinstance(row, Reject) else self._row(row) for row in rows]

    def _row(self, row: Any) -> Row | Reject:
        if not (isinstance(row, Mapping) and row.keys() == self._types.keys()):
            found = list(row) if isinstance(row, Mapping) else type(row).__name__
            raise TerminalError(f"The kind {self._kind} gave {found}. Give a dict of its columns, {list(self._types)}.")
        cells = {name: self._cell(name, row[name]) for name in self._types}
        if name := next((name for name, cell in cells.items() if not _is_finite(cell)), None):
            return Reject("non_finite", f"`{name}` holds NaN, or a number too large for its type")
        return cells

    def _cell(self, name: str, value: Any) -> Cell:
        """An array is copied, because the kind may use its buffer again."""
        kind, is_array = self._types[name], isinstance(value, np.ndarray)
        if isinstance(value, pa.Array) and len(value) == 1 and value.type == kind:
            return value
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError, TypeError, ValueError, OverflowError):
            if is_array and value.ndim in (1, 2):
                copy = np.array(value, order="C")
                return copy if _type_of(copy) == kind else cell_of(copy, kind)
            if value is not None:
                plain = [value.tolist() if is_array else value]
                # Told the type, Arrow cuts 1.5 to 1 in silence. A cast refuses.
                return pa.array(plain).cast(kind) if _holds_integers(kind) else pa.array(plain, kind)
        found = f"a {value.dtype} array of shape {list(value.shape)}" if is_array else reprlib.repr(value)
        raise TerminalError(
            f"The kind {self._kind} gave {found} for `{name}`, whose type is {kind}. "
            "Give a Python value or a NumPy array that fits."
        )


class _Function(Encoder[Any]):
    def __init__(self, function: BatchFunction) -> None:
        self._function = function

    def encode(self, batch: Sequence[Any]) -> Sequence[Row | Reject]:
        return self._function(list(batch))


def _type_of(array: np.ndarray) -> pa.DataType | None:
    if array.dtype.kind not in "iuf":
        return None
    number = pa.from_numpy_dtype(array.dtype)
    return pa.list_(pa.list_(number, array.shape[1]) if array.ndim == 2 else number)


def _is_finite(cell: Cell) -> bool:
    if isinstance(cell, np.ndarray):
        return cell.dtype.kind != "f" or bool(np.isfinite(cell).all())
    return not non_finite_rows(cell).any()


def _holds_integers(kind: pa.DataType) -> bool:
    return _holds_integers(kind.field(0).type) if kind.num_fields == 1 else bool(pa.types.is_integer(kind))
