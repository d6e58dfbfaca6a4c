"""Resizing with no torch. `cover` is torch's antialiased bilinear `interpolate` in float32, then a centre crop."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from prebake.media.sizes import Size, centre_crop

Pixels = NDArray[np.uint8]  # [..., H, W, 3], RGB

# The filter is a banded matrix. Cut into blocks this narrow, BLAS multiplies few of its zeros.
_BLOCK = 8
_STRIP = 64  # output rows at a time, so that the float32 copies stay in the processor's cache


class _Block(NamedTuple):
    source: slice
    target: slice
    weights: NDArray[np.float32]  # [target, source]


def size_of(pixels: NDArray[Any]) -> Size:
    return Size(pixels.shape[-2], pixels.shape[-3])


def cover(pixels: Pixels, target: Size, shown: Size | None = None) -> Pixels:
    """Fill `target` and crop the rest. `shown` is the size on screen, where pixels are not square."""
    return _cover(pixels, target, shown, np.dtype(np.uint8))


def cover_float(pixels: NDArray[Any], target: Size, shown: Size | None = None) -> NDArray[np.float32]:
    """Like `cover`, on the same scale, without the rounding."""
    return _cover(pixels, target, shown, np.dtype(np.float32))


def cut(pixels: Pixels, target: Size) -> Pixels:
    """The centre of one [H, W, 3] picture. Only one that is smaller than `target` is resampled."""
    left, top = (round((own - wanted) / 2) for own, wanted in zip(size_of(pixels), target, strict=True))
    centre = pixels[max(top, 0) :, max(left, 0) :][: target.height, : target.width]
    return centre if size_of(centre) == target else cover(pixels, target)


def stretch(pixels: Pixels, target: Size) -> Pixels:
    """One [H, W, 3] picture, whole, by Lanczos."""
    return np.array(Image.fromarray(pixels).resize(target, Image.Resampling.LANCZOS))


def _cover(pixels: NDArray[Any], target: Size, shown: Size | None, dtype: np.dtype[Any]) -> NDArray[Any]:
    stored = size_of(pixels)
    scaled, left, top = centre_crop(shown or stored, target)
    if scaled == stored:
        return pixels[..., top : top + target.height, left : left + target.width, :].astype(dtype, order="C")
    down = _blocks(stored.height, scaled.height, top, target.height, channels=1)
    across = _blocks(stored.width, scaled.width, left, target.width, channels=3)
    result = np.empty((*pixels.shape[:-3], target.height, target.width, 3), dtype)
    for frame in np.ndindex(pixels.shape[:-3]):
        _filter(pixels[frame].reshape(stored.height, -1), result[frame].reshape(target.height, -1), down, across)
    return result


def _filter(source: NDArray[Any], target: NDArray[Any], down: list[_Block], across: list[_Block]) -> None:
    """Both are [H, W × 3]."""
    for top in range(0, len(target), _STRIP):
        blocks = down[top // _BLOCK : (top + _STRIP) // _BLOCK]
        rows = np.concatenate([block.weights @ source[block.source].astype(np.float32) for block in blocks])
        strip = np.empty((len(rows), target.shape[1]), np.float32)
        for block in across:
            np.matmul(rows[:, block.source], block.weights.T, out=strip[:, block.target])
        target[top : top + _STRIP] = np.rint(strip, out=strip) if target.dtype == np.uint8 else strip


@lru_cache(maxsize=16)
def _blocks(source: int, scaled: int, offset: int, length: int, channels: int) -> list[_Block]:
    """The filter for `length` outputs from `offset`, along an axis whose channels are interleaved."""
    scale = np.float32(source) / np.float32(scaled)  # torch places its taps in float32, too
    reach = max(float(scale), 1.0)
    centres = (float(scale) * (np.arange(offset, offset + length) + 0.5)).astype(np.float32).astype(np.float64)
    blocks = []
    for start in range(0, length, _BLOCK):
        own = centres[start : start + _BLOCK]
        first, stop = max(int(own[0] - reach + 0.5), 0), min(int(own[-1] + reach + 0.5), source)
        taps = np.maximum(1 - np.abs(np.arange(first, stop) + 0.5 - own[:, None]) / reach, 0)
        weights = np.zeros((len(own) * channels, (stop - first) * channels), np.float32, order="F")
        for channel in range(channels):
            weights[channel::channels, channel::channels] = taps / taps.sum(axis=1, keepdims=True)
        target = slice(start * channels, (start + len(own)) * channels)
        blocks.append(_Block(slice(first * channels, stop * channels), target, weights))
    return blocks
