"""oneDNN's kernels with the weights laid out once, through the operators that torch.compile calls."""

from collections.abc import Callable

import torch
from torch import nn

Layer = Callable[[torch.Tensor], torch.Tensor]

_NOTHING_FUSED = ("none", (), "")


def suits_this_cpu() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def outruns_blas() -> bool:
    """oneDNN uses AVX-512 on every maker's CPU, and torch's BLAS only on Intel's. With AVX2 they are level."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


def usual_size(steps: int) -> int:
    """Rounded up by under a sixteenth, because oneDNN compiles a kernel for each new shape."""
    unit = 1 << max(steps.bit_length() - 5, 0)
    return -(-steps // unit) * unit


def convolution(weight: torch.Tensor, bias: torch.Tensor, stride: int, dilation: int, groups: int) -> Layer:
    """From [steps, inputs] to [steps, outputs], with no padding."""
    shape = ([0, 0], [1, stride], [1, dilation], groups)
    image = weight[:, :, None].contiguous(memory_format=torch.channels_last)
    packed = torch.ops.mkldnn._reorder_convolution_weight(image, *shape, [1, weight.shape[1] * groups, 1, 1024])

    def convolve(x: torch.Tensor) -> torch.Tensor:
        image = x.view(1, 1, *x.shape).permute(0, 3, 1, 2)
        y: torch.Tensor = torch.ops.mkldnn._convolution_pointwise(image, packed, bias, *shape, *_NOTHING_FUSED)
        return y[0, :, 0].T

    return convolve


def linear(layer: nn.Linear) -> Layer:
    packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 256)

    def multiply(x: torch.Tensor) -> torch.Tensor:
        rows = x.flatten(0, -2)
        padded = nn.functional.pad(rows, (0, 0, 0, usual_size(len(rows)) - len(rows)))
        y: torch.Tensor = torch.ops.mkldnn._linear_pointwise(padded, packed, layer.bias, *_NOTHING_FUSED)
        return y[: len(rows)].view(*x.shape[:-1], -1)

    return multiply
