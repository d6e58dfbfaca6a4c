"""What a VAE's config.json says of its shapes and its normalisation, read without diffusers."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field, PositiveInt, ValidationError

from prebake.errors import TerminalError
from prebake.store.run import ModelFiles

WAN, COSMOS, IMAGE = "AutoencoderKLWan", "AutoencoderKLCosmos", "AutoencoderKL"
COSMOS_SIGMA_DATA = 0.5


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
