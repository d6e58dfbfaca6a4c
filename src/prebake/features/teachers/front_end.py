"""The convolutions from samples to frames, which wav2vec2's relatives and emotion2vec share."""

from typing import Any

from torch import nn

from prebake.features.tuning.patches import Patches
from prebake.features.tuning.tiles import Reach, in_tiles, span_of

CACHED_SAMPLES = 10_240  # the first convolutions' tensors for so many stay in the CPU's cache


def tile_front_end(patches: Patches, front_end: Any) -> None:
    if any(isinstance(layer, nn.GroupNorm) for layer in front_end.modules()):  # it sees all of time
        return
    first, rest = nn.Sequential(*front_end.conv_layers[:3]), nn.Sequential(*front_end.conv_layers[3:])
    hop, span = span_of(first)
    reach = Reach(hop, 0, span)
    patches.set(front_end, forward=lambda x: rest(in_tiles(first, x[:, None], reach, CACHED_SAMPLES // hop)))
