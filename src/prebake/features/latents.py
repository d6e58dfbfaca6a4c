"""`latents`: a VAE's encoding of an image or a clip, normalised as its diffusion model expects."""

import posixpath
import re
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pydantic import Field

from prebake.errors import TerminalError
from prebake.features.base import Column, Encoder, Spec
from prebake.features.framed import FACT_COLUMNS, ClipDecoder, Framed
from prebake.features.vaes.config import VaeConfig, read_vae_config
from prebake.media.clip import raw_bytes
from prebake.store.run import ModelFiles

WAN_2_1 = "Wan-AI/Wan2.1-T2V-1.3B-Diffusers"

_INPUT = pa.struct({column.name: column.type for column in FACT_COLUMNS})


class Latents(Framed):
    code_version = 1
    model_folders = ("vae", "")

    model: str = Field(default=WAN_2_1, min_length=1)
    tile: bool = False

    def model_files(self, names: list[str]) -> list[str]:
        for folder in self.model_folders:
            config, stem = (posixpath.join(folder, name) for name in ("config.json", "diffusion_pytorch_model"))
            for suffix in ("safetensors", "bin"):
                pattern = rf"{stem}(-\d+-of-\d+)?\.{suffix}(\.index\.json)?"
                if config in names and (weights := [name for name in names if re.fullmatch(pattern, name)]):
                    return [config, *weights]
        raise TerminalError(
            f"The model {self.model} has no config.json with diffusers weights, at its top or in `vae`. "
            f"Set `model:` to a VAE or a pipeline, such as stabilityai/sd-vae-ft-mse or {WAN_2_1}."
        )

    def describe(self, model: ModelFiles | None) -> Spec:
        config = read_vae_config(model)
        self._check_fits(config)
        columns = [
            Column("latents", pa.list_(pa.float16()), f"Flat, to be reshaped. Normalised: {config.normalisation}"),
            Column("latent_shape", pa.list_(pa.int32()), "Channels, frames, height and width"),
            Column("latent_input", _INPUT, "The frames that were encoded: size, rate, source, trimming and padding"),
        ]
        return Spec(
            family="vision",
            modules=("torch", "diffusers"),
            columns=columns,
            settings=self.settings | {"tile": self.tile, "precision": "float32"},
            facts={
                "vae": config.class_name,
                "time_factor": config.time_factor,
                "space_factor": config.space_factor,
                "normalisation": config.normalisation,
                "latents_mean": config.mean,
                "latents_std": config.std,
            },
        )

    def load(self, model: ModelFiles | None, device: str) -> Encoder[Any]:
        from prebake.features.vaes.encoder import LatentEncoder

        config = read_vae_config(model)
        framing = replace(self.framing, frame_step=config.time_factor, pixel_step=config.space_factor)
        return LatentEncoder(config, ClipDecoder(framing, raw_bytes, self.decode_seconds), device, self.tile)

    def _check_fits(self, config: VaeConfig) -> None:
        step = config.time_factor
        if config.most_frames and self.max_frames > config.most_frames:
            raise TerminalError(
                f"`max_frames: {self.max_frames}` is more than the {config.most_frames} that {self.model} has "
                "statistics for. Lower it."
            )
        if spare := (self.max_frames - 1) % step:
            below = self.max_frames - spare
            raise TerminalError(
                f"{self.model} encodes {step}k+1 frames, and would drop some of `max_frames: {self.max_frames}`. "
                f"Use {below} or {below + step}."
            )
        if self.multiple and self.multiple % config.space_factor:
            raise TerminalError(
                f"{self.model} needs sides that divide by {config.space_factor}, and `multiple` is {self.multiple}. "
                f"Use a multiple of {config.space_factor}."
            )
