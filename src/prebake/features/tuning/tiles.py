"""Runs layers on one stretch of time after another: in the CPU's cache, or in bounded memory, with the same result."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn


class Reach(NamedTuple):
    hop: int  # steps in for each step out
    back: int  # how far a step out can see, in steps out
    ahead: int


def in_tiles(layers: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor, reach: Reach, size: int) -> torch.Tensor:
    """Time is the last axis. A tile is `size` steps out, and that includes all that its kept steps can see."""
    hop, back, ahead = reach
    size = max(size, 2 * (back + ahead))
    tiles: list[torch.Tensor] = []
    done = 0
    while True:
        first = max(done - back, 0)
        tile = layers(x[..., first * hop : (first + size) * hop]).mT
        if (first + size) * hop >= x.shape[-1]:
            rest = tile[..., done - first :, :]
            return (torch.cat([*tiles, rest], dim=-2) if tiles else rest).mT
        tiles.append(tile[..., done - first : size - ahead, :])
        done = first + size - ahead


def span_of(*layers: nn.Module) -> tuple[int, int]:
    """The hop of their convolutions in a row, and how many hops their kernels cover beyond one step."""
    hop, span = 1, 0
    for layer in (each for outer in layers for each in outer.modules() if isinstance(each, nn.Conv1d)):
        span += (layer.kernel_size[0] - 1) * layer.dilation[0] * hop
        hop *= layer.stride[0]
    return hop, -(-span // hop)
