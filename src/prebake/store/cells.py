"""Turns the values that an encoder returns into Arrow columns."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from prebake.store.media_columns import IMAGES
from prebake.store.roles import block_of

Cell: TypeAlias = pa.Array | NDArray[Any]


def cell_of(value: Any, kind: pa.DataType) -> pa.Array:
    """An array of one value."""
    if isinstance(value, pa.Array):
        return value
    return _lists(value, [0, len(value)], kind) if _is_list(value, kind) else pa.array([value], kind)


def hold(value: Any, kind: pa.DataType) -> Cell:
    """A list waits as NumPy: an Arrow array for each cell would cost more than a short clip's tokens do."""
    return np.ascontiguousarray(value) if _is_list(value, kind) else cell_of(value, kind)


def column_of(cells: Sequence[Cell], kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if all(isinstance(cell, np.ndarray) for cell in cells):
        return _lists(np.concatenate(cells), np.cumsum([0, *map(len, cells)]), kind)
    arrays = [cell_of(cell, kind) for cell in cells]
    return pa.chunked_array(arrays) if kind == IMAGES else pa.concat_arrays(arrays)  # images are too large to copy


def rows_of(table: pa.Table) -> Iterator[dict[str, Any]]:
    """As an encoder gives them: a list of numbers, or of equal rows of numbers, is a NumPy array."""
    for row in range(len(table)):
        yield {name: _value(table[name][row]) for name in table.column_names}


def _value(cell: pa.Scalar) -> Any:
    if not (cell.is_valid and (block := block_of(cell.type))):
        return cell.as_py()
    numbers = cell.values
    while pa.types.is_fixed_size_list(numbers.type):
        numbers = numbers.flatten()
    shape = block[0] if pa.types.is_fixed_size_list(cell.type) else (-1, *block[0])
    return numbers.to_numpy(zero_copy_only=False, writable=True).reshape(shape)


def _is_list(value: Any, kind: pa.DataType) -> bool:
    return isinstance(value, np.ndarray) and isinstance(kind, pa.ListType)


def _lists(values: NDArray[Any], offsets: ArrayLike, kind: pa.DataType) -> pa.Array:
    """[T] and [T, D] arrays become lists with no loop in Python."""
    items = pa.array(values.reshape(-1))
    if values.ndim == 2:
        items = pa.FixedSizeListArray.from_arrays(items, values.shape[1])
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items).cast(kind)
