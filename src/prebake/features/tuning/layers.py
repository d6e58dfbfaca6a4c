"""Faster forms of the layers that several models share."""

import math
from functools import partial

import torch
from torch import nn

from prebake.features.tuning import onednn
from prebake.features.tuning.convolution import FastConvolution
from prebake.features.tuning.patches import Patches


def speed_up_layers(patches: Patches, *models: nn.Module) -> None:
    for layer in (each for model in models for each in model.modules()):
        if isinstance(layer, nn.Conv1d):
            patches.set(layer, forward=FastConvolution(layer))
        elif isinstance(layer, nn.Linear) and onednn.outruns_blas():
            patches.set(layer, forward=onednn.linear(layer))
        elif isinstance(layer, nn.ELU) and layer.alpha == 1:
            patches.set(layer, forward=_elu)


def store_in_half(patches: Patches, *layers: nn.Linear) -> None:
    """For a row at a time, whose cost is reading the weights. Only where float16 loses nothing of them."""
    for layer in layers:
        weight = layer.weight.detach()
        if torch.equal(weight.half().float(), weight):
            packed = torch.ops.quantized.linear_prepack_fp16(weight, layer.bias)
            patches.set(layer, forward=partial(torch.ops.quantized.linear_dynamic_fp16, W_prepack=packed))


def _elu(x: torch.Tensor) -> torch.Tensor:
    """torch's own calls expm1, which takes three times as long as exp2."""
    return x.clamp(max=0).mul_(math.log2(math.e)).exp2_().sub_(1).clamp_(min=x)


class NearestCode:
    """`cdist` and `argmin`, without the terms that are the same for every code or for every call."""

    def __init__(self, codes: torch.Tensor) -> None:
        self._codes, self._norms = codes.T, codes.square().sum(dim=1)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        # NumPy's argmin is vectorised, and torch's is not.
        return torch.from_numpy(torch.addmm(self._norms, x, self._codes, alpha=-2).numpy().argmin(axis=1))
