"""Spatial tiling for a VAE that has none of its own. Tiles overlap, and fade into each other."""

from collections.abc import Callable

import torch

TILE = 512  # pixels
OVERLAP = 64


def encode_in_tiles(encode: Callable[[torch.Tensor], torch.Tensor], pixels: torch.Tensor, factor: int) -> torch.Tensor:
    """[B, 3, T, H, W] to [B, C, latent frames, H / factor, W / factor]."""
    height, width = pixels.shape[-2:]
    total: torch.Tensor | float = 0.0
    weights: torch.Tensor | float = 0.0
    for top in range(0, max(height - OVERLAP, 1), TILE - OVERLAP):
        for left in range(0, max(width - OVERLAP, 1), TILE - OVERLAP):
            tile = encode(pixels[..., top : top + TILE, left : left + TILE])
            rows, columns = tile.shape[-2:]
            weight = torch.outer(_fade(rows, OVERLAP // factor), _fade(columns, OVERLAP // factor)).to(tile)
            around = (
                left // factor,
                (width - left) // factor - columns,
                top // factor,
                (height - top) // factor - rows,
            )
            total += torch.nn.functional.pad(tile * weight, around)
            weights += torch.nn.functional.pad(weight, around)
    return torch.as_tensor(total / weights)


def _fade(length: int, over: int) -> torch.Tensor:
    rising = torch.arange(1, length + 1)
    return torch.minimum(rising, rising.flip(0)).clamp(max=over + 1)
