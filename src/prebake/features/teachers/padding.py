"""Makes a padded batch exact where an attention mask does not reach: group norm, and positional convolutions."""

from functools import partial
from typing import Any

import torch
from torch import nn

from prebake.features.teachers.config import TeacherConfig
from prebake.features.tuning.patches import Patches


class ClipEnds:
    """Shows a model's layers where each clip ends. Call `begin` before each batch."""

    def __init__(self, config: TeacherConfig, front_end: nn.Module, positions: nn.Module) -> None:
        self._config, self._front_end, self._positions = config, front_end, positions

    def show(self, patches: Patches) -> None:
        for layer in self._front_end.modules():
            if isinstance(layer, nn.GroupNorm):
                patches.set(layer, forward=partial(self._normalise_each, layer.forward))
        for layer in self._positions.modules():
            if isinstance(layer, nn.Conv1d):
                patches.enter_context(layer.register_forward_pre_hook(self._zero_padding))

    def begin(self, audio: torch.Tensor, lengths: list[int]) -> torch.Tensor | None:
        """[B, N], true at the samples that are padding; None if there are none."""
        self._lengths = lengths
        self._padded_frames = _beyond([self._config.frames(length) for length in lengths], audio.device)
        return _beyond(lengths, audio.device)

    def _normalise_each(self, normalise: Any, x: torch.Tensor) -> Any:
        """Group norm follows the first convolution, and takes its mean and variance over all of time."""
        if len(set(self._lengths)) == 1:
            return normalise(x)
        for row, length in zip(x.split(1), self._lengths, strict=True):
            clip = row[:, :, : self._config.convolutions[0].steps(length)]
            clip.copy_(normalise(clip))
        return x

    def _zero_padding(self, layer: nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor | None:
        """Past a lone clip's end, a convolution sees zeros."""
        return None if self._padded_frames is None else inputs[0].masked_fill(self._padded_frames[:, None], 0)


def _beyond(lengths: list[int], device: torch.device) -> torch.Tensor | None:
    if len(set(lengths)) == 1:
        return None
    return torch.arange(max(lengths), device=device) >= torch.tensor(lengths, device=device)[:, None]
