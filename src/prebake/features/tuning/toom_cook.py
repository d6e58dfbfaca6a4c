"""Convolution with fewer multiplications: Toom-Cook, of which Winograd's method and the DFT are two cases.

A block of inputs and the kernel are each taken to their values at a few points. There the convolution is one matrix
product for each point, and a last small matrix turns those into a block of outputs.
"""

import cmath
import math
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray

# Real points cost one product each, but past these six they magnify rounding. Roots of unity never do.
_FOR_SHORT_KERNELS = (0, math.inf, 1, -1, 2, -0.5)
_FOR_LONG_KERNELS = (0, math.inf, 1, -1, *(cmath.exp(1j * math.pi * step / 12) for step in range(1, 12)))


def pays(taps: int, inputs: int, outputs: int) -> bool:
    """With fewer channels, the transforms cost more than they save."""
    return 2 <= taps <= 13 and min(inputs, outputs) >= (48 if taps > 4 else 96 if taps > 2 else 192)


class ToomCook:
    def __init__(self, kernel: torch.Tensor, dilation: int) -> None:
        """`kernel` is [taps, inputs, outputs]."""
        self._spread, to_points, self._gather = _matrices(len(kernel))
        self._weights = torch.tensordot(to_points, kernel, dims=1)  # [products, inputs, outputs]
        self._dilation = dilation
        self.block = len(self._gather) * dilation  # outputs come in multiples of this

    def __call__(self, x: torch.Tensor, blocks: int) -> torch.Tensor:
        """[steps, inputs], long enough for that many blocks, to [blocks × block, outputs]."""
        products, window = self._spread.shape
        row, channels = x.stride(0), x.shape[1]
        # A dilated convolution is `dilation` plain ones, interleaved.
        windows = x.as_strided(
            (window, blocks, self._dilation, channels), (self._dilation * row, self.block * row, row, 1)
        )
        values = (self._spread @ windows.reshape(window, -1)).view(products, -1, channels)
        values = torch.bmm(values, self._weights).view(products, blocks, -1)
        return torch.bmm(self._gather.expand(blocks, -1, -1), values.transpose(0, 1)).view(blocks * self.block, -1)


@cache
def _matrices(taps: int) -> tuple[torch.Tensor, ...]:
    """For the inputs [products, window], the kernel [products, taps] and the outputs [block, products]."""
    points = _FOR_LONG_KERNELS if taps > 4 else _FOR_SHORT_KERNELS
    window = sum(2 if isinstance(point, complex) else 1 for point in points)
    block = window - taps + 1
    outputs, kernel = _values_at(points, block), _values_at(points, taps)
    # Output i takes tap j from input i + j, and from no other.
    wanted = np.eye(window)[np.add.outer(range(block), range(taps)).ravel()]
    inputs = np.linalg.lstsq(np.einsum("pi,pj->ijp", outputs, kernel).reshape(block * taps, -1), wanted)[0]
    return tuple(torch.tensor(each.copy(), dtype=torch.float32) for each in (inputs, kernel, outputs.T))


def _values_at(points: tuple[complex, ...], length: int) -> NDArray[np.float64]:
    """Rows that take a polynomial's coefficients to its values. A complex product takes three real ones."""
    rows = []
    for point in points:
        powers = np.eye(length)[-1] if point == math.inf else np.power(point, np.arange(length, dtype=float))
        rows += [powers.real, powers.imag, powers.real + powers.imag] if isinstance(point, complex) else [powers]
    return np.array(rows)
