"""diffusers' VAEs. Its defaults are the sizes of Wan 2.1 and of Cosmos."""

from pathlib import Path
from typing import Any

import diffusers
import torch


def save_vae(folder: Path, name: str, **settings: Any) -> Any:
    torch.manual_seed(0)
    vae = getattr(diffusers, name)(**settings).eval()
    vae.save_pretrained(folder)
    return vae
