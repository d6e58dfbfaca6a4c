"""Stored latents back to the VAE's own values."""

import os
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from prebake.errors import TerminalError

STATISTICS_FILE = "mean_std.pt"
LYRA_SCALE = 0.5
LYRA_FACTOR = 8  # frames, and pixels each way, to one latent


@dataclass(frozen=True)
class Statistics:
    """A stored latent is `scale` × (z - mean) / std. There is a value for each channel, or each channel and frame."""

    mean: Tensor
    std: Tensor
    scale: float

    def cover(self, channels: int, frames: int) -> bool:
        return all(
            len(each) in (1, channels) or (len(each) % channels == 0 and len(each) >= channels * frames)
            for each in (self.mean, self.std)
        )

    def denormalise(self, latents: Tensor) -> Tensor:
        """[C, T, H, W], in float32."""
        channels, frames = latents.shape[:2]
        mean, std = (each.view(min(channels, len(each)), -1, 1, 1)[:, :frames] for each in (self.mean, self.std))
        return latents.float() / self.scale * std + mean


def find_statistics(facts: dict[str, Any], vae_path: Path | None) -> Statistics | None:
    """The model's, if a model made the release's latents. Else those of Lyra's VAE, if the user has named it."""
    if scale := facts.get("latents_scale"):
        mean, std = facts.get("latents_mean") or [0.0], facts.get("latents_std") or [1.0]
        return Statistics(torch.tensor(mean, dtype=torch.float32), torch.tensor(std, dtype=torch.float32), scale)
    if vae_path is None:
        return None
    path = Path(os.path.expanduser(vae_path))
    return _read_statistics(path / STATISTICS_FILE if path.is_dir() else path)


def _read_statistics(path: Path) -> Statistics:
    advice = f"Set vae_path to the {STATISTICS_FILE} of the VAE that made the latents, or to its folder."
    if not path.is_file():
        raise TerminalError(f"There is no file {path}. {advice}")
    try:
        mean, std = (each.detach().float().flatten() for each in torch.load(path, "cpu", weights_only=True))
    except (pickle.UnpicklingError, RuntimeError, EOFError, ValueError, TypeError, AttributeError, LookupError):
        raise TerminalError(f"{path} does not hold just two tensors, a mean and a deviation. {advice}") from None
    if not (len(mean) == len(std) > 0 and (mean + std).isfinite().all()):
        raise TerminalError(f"{path} needs as many means as deviations, all finite. {advice}")
    return Statistics(mean, std, LYRA_SCALE)
