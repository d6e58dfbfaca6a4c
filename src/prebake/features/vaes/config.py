"""What a VAE's config.json says of its shapes and its normalisation, read without diffusers."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, PositiveInt, ValidationError

from prebake.errors import TerminalError
from prebake.store.run import ModelFiles

WAN, COSMOS, IMAGE = "AutoencoderKLWan", "AutoencoderKLCosmos", "AutoencoderKL"
COSMOS_SIGMA_DATA = 0.5
WAN_2_1 = "Wan-AI/Wan2.1-T2V-1.3B-Diffusers"
VAE_FOLDERS = ("vae", "")


@dataclass(frozen=True)
class VaeConfig:
    """A latent is `scale` × (z - mean) / std. Cosmos has statistics for each channel and frame."""

    folder: Path
    class_name: str
    time_factor: int
    space_factor: int
    channels: int
    scale: float
    mean: list[float] | None
    std: list[float] | None

    @property
    def most_frames(self) -> int | None:
        if self.class_name != COSMOS or not self.mean:
            return None
        return (len(self.mean) // self.channels - 1) * self.time_factor + 1

    @property
    def normalisation(self) -> str:
        formula = "(z - mean)" if self.mean else "z"
        formula = f"{self.scale} × {formula}" if self.scale != 1 else formula
        per = "channel and latent frame" if self.class_name == COSMOS else "channel"
        formula += f" / std, for each {per}" if self.std else ""
        return f"{formula}, where z is the mode of the VAE's distribution for pixels in -1 to 1"

    @property
    def facts(self) -> dict[str, Any]:
        return {
            "vae": self.class_name,
            "time_factor": self.time_factor,
            "space_factor": self.space_factor,
            "normalisation": self.normalisation,
            "latents_mean": self.mean,
            "latents_std": self.std,
        }

    def check_frames(self, max_frames: int, model: str) -> None:
        step = self.time_factor
        if self.most_frames and max_frames > self.most_frames:
            raise TerminalError(
                f"`max_frames: {max_frames}` is more than the {self.most_frames} that {model} has "
                "statistics for. Lower it."
            )
        if spare := (max_frames - 1) % step:
            below = max_frames - spare
            raise TerminalError(
                f"{model} encodes {step}k+1 frames, and would drop some of `max_frames: {max_frames}`. "
                f"Use {below} or {below + step}."
            )


class _File(BaseModel):
    """With diffusers' defaults, which older files rely on."""

    class_name: str = Field(default="", alias="_class_name")
    latents_mean: list[float] | None = None
    latents_std: list[float] | None = None
    latent_channels: PositiveInt | None = None
    z_dim: PositiveInt = 16
    patch_size: PositiveInt | None = None
    temperal_downsample: list[bool] = [False, True, True]
    dim_mult: list[int] = [1, 2, 4, 4]
    temporal_compression_ratio: PositiveInt = 8
    spatial_compression_ratio: PositiveInt = 8
    block_out_channels: list[int] = [64]
    scaling_factor: float = 0.18215
    shift_factor: float | None = None


def vae_files(model: str, names: list[str]) -> list[str]:
    for folder in VAE_FOLDERS:
        config, stem = (posixpath.join(folder, name) for name in ("config.json", "diffusion_pytorch_model"))
        for suffix in ("safetensors", "bin"):
            pattern = rf"{stem}(-\d+-of-\d+)?\.{suffix}(\.index\.json)?"
            if config in names and (weights := [name for name in names if re.fullmatch(pattern, name)]):
                return [config, *weights]
    raise TerminalError(
        f"The model {model} has no config.json with diffusers weights, at its top or in `vae`. "
        f"Set `model:` to a VAE or a pipeline, such as stabilityai/sd-vae-ft-mse or {WAN_2_1}."
    )


def read_vae_config(model: ModelFiles | None) -> VaeConfig:
    if model is None:
        raise TerminalError("`latents` needs a `model:`.")
    path = model.folder / model.files[0]
    try:
        file = _File.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise TerminalError(f"{path} is damaged: {error.errors()[0]['msg']}. Fetch the model again.") from None
    mean, std = file.latents_mean, file.latents_std
    if file.class_name == WAN:
        time, space = 2 ** sum(file.temperal_downsample), 2 ** (len(file.dim_mult) - 1) * (file.patch_size or 1)
        channels, scale = file.z_dim, 1.0
    elif file.class_name == COSMOS:
        time, space = file.temporal_compression_ratio, file.spatial_compression_ratio
        channels, scale = file.latent_channels or 16, COSMOS_SIGMA_DATA
    elif file.class_name == IMAGE:
        time, space = 1, 2 ** (len(file.block_out_channels) - 1)
        channels, scale = file.latent_channels or 4, file.scaling_factor
        mean = mean or ([file.shift_factor] * channels if file.shift_factor else None)
    else:
        raise TerminalError(
            f"The model {model.name} is {file.class_name or 'not a diffusers model'}, and `latents` knows "
            f"{WAN}, {COSMOS} and {IMAGE}. Use another `model:`."
        )
    unstated = file.class_name != IMAGE and not {"latents_mean", "latents_std"} <= file.model_fields_set
    uneven = any(
        len(each) % channels if file.class_name == COSMOS else len(each) != channels for each in (mean, std) if each
    )
    if unstated or uneven:
        raise TerminalError(
            f"{path} needs `latents_mean` and `latents_std` for its {channels} channels, or its latents cannot be "
            "normalised. Add them, or use another `model:`."
        )
    return VaeConfig(path.parent, file.class_name, time, space, channels, scale, mean, std)
