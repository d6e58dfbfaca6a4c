"""How well recomputed values agree with stored ones, by each column's type, role and bounds."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from prebake.console import count
from prebake.errors import Reject
from prebake.features import Column
from prebake.features.speech.spelling import words_of
from prebake.media.image import decode_image
from prebake.store.media_columns import IMAGES
from prebake.verify.round_trip import word_errors
from prebake.verify.tolerance import FLOAT32, Tolerance

ROUNDING = 1e-3  # a frame this close in every value agrees: near zero, direction means nothing
PIXEL_ROUNDING = 1  # of 255


@dataclass
class Agreement:
    """Of one feature, over the rows compared so far."""

    feature: str
    rows: int = 0
    tokens: int = 0
    equal_tokens: int = 0
    words: int = 0
    equal_words: int = 0
    lowest_cosine: float | None = None
    disagreements: dict[str, str] = field(default_factory=dict)  # by id
    tolerance: Tolerance = FLOAT32

    @property
    def agrees(self) -> bool:
        least = self.tolerance
        alike = self.equal_tokens >= least.tokens * self.tokens and self.equal_words >= least.words * self.words
        return alike and not self.disagreements

    def __str__(self) -> str:
        measures = []
        if self.tokens:  # rounded down, so that 100% means all
            share = math.floor(1e5 * self.equal_tokens / self.tokens) / 1e3
            measures.append(f"{share:g}% of {self.tokens:,} tokens are equal ({self.tolerance.tokens:.1%} needed)")
        if self.words:
            measures.append(
                f"{self.equal_words:,} of {self.words:,} words are equal ({self.tolerance.words:.0%} needed)"
            )
        if self.lowest_cosine is not None:
            measures.append(f"the lowest frame cosine is {self.lowest_cosine:.6f} ({self.tolerance.cosine} needed)")
        verdict = f"{self.feature} {'agrees' if self.agrees else 'DISAGREES'} with the plain path"
        return f"{verdict} on a sample of {count(self.rows, 'row')}" + (
            f": {'; '.join(measures)}." if measures else "."
        )

    @classmethod
    def of_row(
        cls, feature: str, row_id: str, columns: list[tuple[Column, pa.Array, pa.Array]], tolerance: Tolerance = FLOAT32
    ) -> Self:
        """Each column's stored and recomputed value, as arrays of one."""
        row = cls(feature, rows=1, tolerance=tolerance)
        faults = [f"{each.name} {fault}" for each, *pair in columns if (fault := row._compare(each, *pair))]
        if row.equal_words < row.words:  # the row's other values, such as a confidence, follow from its words
            is_near = row.equal_words >= min(tolerance.of_a_row * row.words, row.words - 1)
            faults = [] if is_near else [f"{row.equal_words:,} of its {row.words:,} words are equal"]
        if row.equal_tokens < tolerance.of_a_row * row.tokens:
            faults.append(f"{row.equal_tokens:,} of its {row.tokens:,} tokens are equal")
        if faults:
            row.disagreements[row_id] = faults[0]
        return row

    @classmethod
    def of_reject(cls, feature: str, row_id: str, reject: Reject) -> Self:
        return cls(feature, rows=1, disagreements={row_id: f"it is now rejected as {reject.reason} ({reject.detail})"})

    def include(self, other: Self) -> None:
        self.rows += other.rows
        self.tokens += other.tokens
        self.equal_tokens += other.equal_tokens
        self.words += other.words
        self.equal_words += other.equal_words
        self.disagreements |= other.disagreements
        if other.lowest_cosine is not None:
            self._note_cosine(other.lowest_cosine)

    def _note_cosine(self, cosine: float) -> None:
        self.lowest_cosine = cosine if self.lowest_cosine is None else min(cosine, self.lowest_cosine)

    def _compare(self, column: Column, stored: pa.Array, fresh: pa.Array) -> str | None:
        if column.fills_text:
            fewer, more = sorted((words_of(each[0].as_py() or "") for each in (stored, fresh)), key=len)
            self.words += len(more)
            self.equal_words += len(more) - word_errors(more, fewer)
            return None
        if fresh.type == IMAGES:
            return None if _same_pictures(stored, fresh) else "has other pixels"
        ours, theirs = _tensor(stored), _tensor(fresh)
        if ours is None or theirs is None or column.role == "shape":
            is_same = _same_values(stored[0].as_py(), fresh[0].as_py(), _leeway(column, self.tolerance))
            return None if is_same else "has another value"
        if ours.shape != theirs.shape:
            return f"has the shape {list(ours.shape)}, and {list(theirs.shape)} when recomputed"
        if theirs.dtype.kind == "f":
            return self._compare_frames(*(np.atleast_2d(each).astype(np.float64) for each in (ours, theirs)))
        self.tokens += ours.size
        self.equal_tokens += int(np.count_nonzero(ours == theirs))
        return None

    def _compare_frames(self, ours: NDArray[np.float64], theirs: NDArray[np.float64]) -> str | None:
        """[T, D] each. A flat list is one frame."""
        if not ours.size:
            return None
        if not np.isfinite(theirs).all():
            return "is not finite when recomputed"
        apart = np.abs(ours - theirs).max(axis=-1) > ROUNDING
        our_norm, their_norm = np.linalg.norm(ours, axis=-1), np.linalg.norm(theirs, axis=-1)
        cosines = (ours * theirs).sum(axis=-1) / np.maximum(our_norm * their_norm, 1e-300)
        cosine = float(cosines[apart | (cosines >= self.tolerance.cosine)].min(initial=1))
        self._note_cosine(cosine)
        if cosine < self.tolerance.cosine:
            return f"has a frame with a cosine of {cosine:.4f}"
        if (apart & (np.abs(our_norm - their_norm) > self.tolerance.norm_change * their_norm)).any():
            return f"has a frame whose norm is over {self.tolerance.norm_change:.0%} off"
        return None


def _tensor(cell: pa.Array) -> NDArray[Any] | None:
    """[T] or [T, D], if the value is a list of numbers or of rows of numbers."""
    if not isinstance(cell, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return None
    values = cell.flatten()
    shape = [len(values)]
    while pa.types.is_fixed_size_list(values.type):
        shape.append(values.type.list_size)
        values = values.flatten()
    is_number = pa.types.is_floating(values.type) or pa.types.is_integer(values.type)
    return np.reshape(values.to_numpy(zero_copy_only=False), shape) if is_number else None


def _leeway(column: Column, tolerance: Tolerance) -> float:
    least, most = column.bounds or (None, None)
    return ROUNDING if least is None or most is None else tolerance.change_in_bounds * (most - least)


def _same_values(ours: Any, theirs: Any, leeway: float = ROUNDING) -> bool:
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=ROUNDING, abs_tol=leeway)
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return _same_values(list(ours.values()), list(theirs.values()))
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(_same_values, ours, theirs))
    return bool(ours == theirs)


def _same_pictures(stored: pa.Array, fresh: pa.Array) -> bool:
    """By their pixels, because another zlib packs the same picture in other bytes."""

    def same(ours: pa.Scalar, theirs: pa.Scalar) -> bool:
        if ours == theirs:
            return True
        first, second = (decode_image(each.as_py()).astype(np.int16) for each in (ours, theirs))
        return first.shape == second.shape and bool(np.abs(first - second).max() <= PIXEL_ROUNDING)

    ours, theirs = stored.flatten().field("bytes"), fresh.flatten().field("bytes")
    return len(ours) == len(theirs) and all(map(same, ours, theirs))
