"""What holds for every row of a feature's columns, whatever the media. It needs no model and no recipe."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prebake.store.release import FeatureRecord

Columns = dict[str, pa.Array]  # by name, without the feature's prefix
Breaches = Iterator[tuple[str, str, NDArray[np.bool_]]]  # a column, what is wrong with it, and in which rows

# For releases that do not state the size themselves.
_CODEBOOK_SIZES = {"kyutai/mimi": 2048, "nvidia/nemo-nano-codec-22khz-0.6kbps-12.5fps": 4032}


def breaches(feature: FeatureRecord, columns: Columns) -> Breaches:
    for name, column in columns.items():
        yield name, "holds NaN or infinity", non_finite_rows(column)
    if rules := _RULES.get(feature.kind):
        yield from rules(feature, columns)


def non_finite_rows(column: pa.Array) -> NDArray[np.bool_]:
    return _rows_with(column, pa.types.is_floating, lambda x: ~np.isfinite(x))


def has_tokens(feature: FeatureRecord) -> bool:
    return _RULES.get(feature.kind) is _tokens


def codebook_size(feature: FeatureRecord) -> int | None:
    size = feature.facts.get("codebook_size")
    return size if isinstance(size, int) else _CODEBOOK_SIZES.get(feature.model or "")


def _tokens(feature: FeatureRecord, columns: Columns) -> Breaches:
    size = codebook_size(feature)
    fault = f"has tokens outside 0 to {size - 1}" if size else "has negative tokens"
    for name in filter(re.compile(r"(nano_)?layer_\d+").fullmatch, columns):
        yield name, fault, _rows_with(columns[name], pa.types.is_integer, lambda x: ~(x >= 0) | (x >= (size or np.inf)))
        yield name, "is not as long as encoded_len says", _lengths(columns[name]) != _numbers(columns["encoded_len"])


def _states(feature: FeatureRecord, columns: Columns) -> Breaches:
    frames = _lengths(columns["states"])
    yield "states", "has no frames", ~(frames > 0)
    for name in {"probs", "inten"} & columns.keys():
        yield name, "is not as long as the states", _lengths(columns[name]) != frames


def _pictures(feature: FeatureRecord, columns: Columns) -> Breaches:
    for name in sorted({"frames", "c2w", "intrinsics"} & columns.keys()):
        yield name, "is not as long as num_frames says", _lengths(columns[name]) != _numbers(columns["num_frames"])
    if "latents" in columns:
        sizes = [np.prod(shape) if shape else 0 for shape in columns["latent_shape"].to_pylist()]
        yield "latents", "does not fit latent_shape", _lengths(columns["latents"]) != np.array(sizes)


_RULES: dict[str, Callable[[FeatureRecord, Columns], Breaches]] = {
    "codec_tokens": _tokens,
    "teacher_states": _states,
    "frames": _pictures,
    "latents": _pictures,
    "multiview": _pictures,
}


def _numbers(column: pa.Array) -> NDArray[np.float64]:
    """A null is NaN, which equals nothing."""
    return np.asarray(column.to_numpy(zero_copy_only=False))


def _lengths(column: pa.Array) -> NDArray[np.float64]:
    return _numbers(pc.list_value_length(column))


def _rows_with(
    column: pa.Array, wanted: Callable[[pa.DataType], bool], is_bad: Callable[[NDArray[np.float64]], NDArray[np.bool_]]
) -> NDArray[np.bool_]:
    """The rows that have a bad number of the wanted type, however deep in lists and structs."""
    rows = np.zeros(len(column), bool)
    if wanted(column.type):
        rows = is_bad(_numbers(column))
        if column.null_count:
            rows = np.logical_and(rows, _numbers(column.is_valid()))
    elif pa.types.is_struct(column.type):
        for field in column.flatten():
            rows |= _rows_with(field, wanted, is_bad)
    elif isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        bad = np.flatnonzero(_rows_with(column.flatten(), wanted, is_bad))
        if len(bad):
            rows[np.searchsorted(np.cumsum(np.nan_to_num(_lengths(column))), bad, side="right")] = True
    return rows
