"""A Conv1d for one clip on a CPU: weight norm folded, channels last, and the cheapest kernel for its shape."""

import torch
from torch import nn

from prebake.features.tuning import onednn, toom_cook


class FastConvolution:
    """Gives [1, channels, steps] as the layer would, but as a view of memory in which channels are adjacent.

    Activations and sums keep that layout, and a layer norm over channels wants it, so nothing is ever transposed.
    """

    def __init__(self, layer: nn.Conv1d) -> None:
        weight = layer.weight.detach()
        outputs, inputs, taps = weight.shape
        [self._stride], [dilation] = layer.stride, layer.dilation
        self._span = (taps - 1) * dilation + 1
        self._padding, self._mode = int(layer.padding[0]), layer.padding_mode
        self._bias = weight.new_zeros(outputs) if layer.bias is None else layer.bias.detach()
        kernel = weight.permute(2, 1, 0)  # [taps, inputs, outputs]
        # A stride of s is no stride over rows of s steps each, with 1/s of the taps.
        rows, odd_taps = divmod(taps, self._stride)
        folds = layer.groups == 1 and (self._stride == 1 or dilation == 1)
        if layer.groups == dilation == 1 and (inputs == 1 or (taps == 1 and not onednn.outruns_blas())):
            self._kernel, self._block, self._run = kernel.reshape(-1, outputs).contiguous(), 1, self._one_product
        elif folds and not odd_taps and _transform_pays(rows, inputs * self._stride, outputs):
            self._transform = toom_cook.ToomCook(kernel.reshape(rows, -1, outputs), dilation)
            self._block, self._run = self._transform.block, self._transformed
        elif folds and (taps, self._stride) == (3, 2) and _transform_pays(2, inputs, outputs):
            self._transform, self._kernel = toom_cook.ToomCook(kernel[::2], 1), kernel[1].contiguous()
            self._block, self._run = self._transform.block, self._even_steps_transformed
        else:
            self._direct = onednn.convolution(weight, self._bias, self._stride, dilation, layer.groups)
            self._block, self._run = 0, lambda x, steps: self._direct(x)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return self.padded(x, self._padding, self._padding, self._mode)

    def padded(self, x: torch.Tensor, left: int, right: int, mode: str) -> torch.Tensor:
        """With this padding in place of the layer's own."""
        [clip] = x.mT
        steps = (left + len(clip) + right - self._span) // self._stride + 1
        computed = -(-steps // self._block) * self._block if self._block else onednn.usual_size(steps)
        clip = _pad(clip, left, right, mode, (computed - 1) * self._stride + self._span)
        return self._run(clip, computed)[None, :steps].mT

    def _one_product(self, x: torch.Tensor, steps: int) -> torch.Tensor:
        return torch.addmm(self._bias, x.unfold(0, self._span, self._stride).flatten(1), self._kernel)

    def _transformed(self, x: torch.Tensor, steps: int) -> torch.Tensor:
        return self._transform(x.view(-1, self._stride * x.shape[1]), steps // self._block).add_(self._bias)

    def _even_steps_transformed(self, x: torch.Tensor, steps: int) -> torch.Tensor:
        return self._transform(x[::2], steps // self._block).addmm_(x[1::2], self._kernel).add_(self._bias)


def _transform_pays(taps: int, inputs: int, outputs: int) -> bool:
    return not onednn.outruns_blas() and toom_cook.pays(taps, inputs, outputs)


def _pad(x: torch.Tensor, left: int, right: int, mode: str, length: int) -> torch.Tensor:
    """[steps, channels] with its padding, then cut or filled with zeros to `length`."""
    if not left and length <= len(x):
        return x[:length].contiguous()
    last, spare = len(x) - 1, x.new_zeros(max(length - left - len(x) - right, 0), x.shape[1])
    if mode in ("zeros", "constant"):
        before, after = x.new_zeros(left, x.shape[1]), x.new_zeros(right, x.shape[1])
    elif mode == "replicate":
        before, after = x[:1].expand(left, -1), x[last:].expand(right, -1)
    else:
        before = x[torch.arange(left, 0, -1).clamp(max=last)]
        after = x[(last - 1 - torch.arange(right)).clamp(min=0)]
    return torch.cat([before.contiguous(), x, after.contiguous(), spare])[:length]
