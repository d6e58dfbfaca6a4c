"""`multiview`: one camera's frames of a scene at a training size, with its cameras, depth and latents."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from prebake.console import log
from prebake.errors import Reject, TerminalError
from prebake.features.base import Column, Encoder, Estimate, Spec
from prebake.features.compute import Precision
from prebake.features.feature import Feature, NotInFingerprint
from prebake.features.framed import PIXELS_PER_COST
from prebake.features.inputs import FromMedia
from prebake.features.models import files_at
from prebake.features.vaes.config import VAE_FOLDERS, VaeConfig, read_vae_config, vae_files
from prebake.media.clip import MAX_CLIP_BYTES
from prebake.media.image import decode_image
from prebake.media.isolation import Isolated
from prebake.media.kinds import SCENES
from prebake.media.payload import Payload, Seconds
from prebake.media.sizes import Size
from prebake.media.timeline import DEFAULT_FPS
from prebake.media.views.view import SavedLatents, View, Viewing, make_view
from prebake.store.cache import Row
from prebake.store.media_columns import IMAGES, images_cell

if TYPE_CHECKING:
    from prebake.features.vaes.encoder import Vae

USUAL_FRAMES = 300  # for planning: a capture or a camera file seldom has more

COLUMNS = [
    Column(
        "frames",
        IMAGES,
        "The frames in order, as 8-bit RGB PNGs: cropped about the centre, then resized",
        role="pixels",
    ),
    Column(
        "c2w",
        pa.list_(pa.list_(pa.float64(), 16)),
        "Each frame's camera-to-world matrix, row by row. OpenCV's axes: x right, y down, z forward. "
        "The world's frame and units are the source's",
        role="cameras",
    ),
    Column(
        "intrinsics",
        pa.list_(pa.list_(pa.float32(), 4)),
        "Each frame's fx, fy, cx and cy, in pixels of that frame, whose first pixel has its centre at (0.5, 0.5). "
        "A pinhole: no lens distortion is undone",
        role="cameras",
    ),
    Column("num_frames", pa.int32(), "Frames in the row", role="length"),
    Column("width", pa.int32(), "Of each frame, in pixels", role="width"),
    Column("height", pa.int32(), "Of each frame, in pixels", role="height"),
    Column("original_frames", pa.int32(), "In the source; the row has the first of them"),
    Column("original_width", pa.int32(), "Of the source's first frame"),
    Column("original_height", pa.int32(), "Of the source's first frame"),
    Column(
        "depths",
        pa.list_(pa.binary()),
        "For each frame, the zlib of little-endian float32 [height, width], in the source's units. "
        "0 is unknown. Empty if the view has no depth",
        role="depths",
    ),
    Column(
        "latents",
        pa.list_(pa.float16()),
        "Of these very frames. Flat, to be reshaped. Empty if there are none",
        role="latents",
    ),
    Column("latent_shape", pa.list_(pa.int32()), "Channels, frames, height and width", role="shape"),
    Column("latents_normalised", pa.bool_(), "Whether the VAE's own output is latents / scale × std + mean"),
]


class Multiview(Feature):
    reads = FromMedia(SCENES)
    columns = COLUMNS
    model_folders = VAE_FOLDERS

    height: int = Field(default=704, ge=1, le=8192)
    width: int = Field(default=1280, ge=1, le=8192)
    max_frames: int | None = Field(default=None, ge=1, le=100_000)
    world_to_camera: bool = False
    normalised_latents: bool = True
    tile: bool = False
    precision: Precision = "float32"
    decode_seconds: NotInFingerprint[Seconds] = Field(default=600, gt=0, le=86_400)

    def model_files(self, names: list[str]) -> list[str]:
        return vae_files(str(self.model), names)

    def estimate(self, seconds: Seconds) -> Estimate:
        most, pixels = self.max_frames or USUAL_FRAMES, self.width * self.height
        likely = min(1 + seconds * DEFAULT_FPS, most) if seconds else most
        return Estimate(likely * pixels / PIXELS_PER_COST, held_bytes=min(most * pixels * 3, MAX_CLIP_BYTES))

    def describe(self, model: Path | None) -> Spec:
        settings = self.settings
        for idle in ["normalised_latents"] if model else ["tile", "precision"]:
            del settings[idle]
        if model is None:
            return Spec(COLUMNS, settings)
        config = read_vae_config(files_at(self, model))
        self._check_fits(config)
        facts = config.facts | {"latents_scale": config.scale}
        return Spec(COLUMNS, settings, facts, family="vision", needs=("torch", "diffusers"))

    def load(self, model: Path | None, device: str) -> Encoder[Any]:
        viewing = Viewing(Size(self.width, self.height), self.max_frames, world_to_camera=self.world_to_camera)
        isolated = Isolated(self.decode_seconds)
        if model is None:
            return _ViewEncoder(viewing, isolated, self.normalised_latents)
        from prebake.features.vaes.encoder import Vae

        config = read_vae_config(files_at(self, model))
        most = self.max_frames or config.most_frames
        viewing = replace(viewing, max_frames=most, frame_step=config.time_factor, saved_latents=False)
        return _ViewEncoder(viewing, isolated, normalised=True, vae=Vae(config, device, self.precision, self.tile))

    def _check_fits(self, config: VaeConfig) -> None:
        if self.max_frames:
            config.check_frames(self.max_frames, str(self.model))
        if self.width % config.space_factor or self.height % config.space_factor:
            raise TerminalError(
                f"{self.model} needs sides that divide by {config.space_factor}, and `width` and `height` are "
                f"{self.width} and {self.height}. Use multiples of {config.space_factor}."
            )


@dataclass(frozen=True)
class _Decoded:
    view: View
    seconds: Seconds = 0  # a capture does not play


class _ViewEncoder(Encoder[_Decoded]):
    def __init__(self, viewing: Viewing, isolated: Isolated, normalised: bool, vae: "Vae | None" = None) -> None:
        self.viewing, self.isolated, self.normalised, self.vae = viewing, isolated, normalised, vae
        self.device = vae.device if vae else "cpu"
        self.decode, self.batch_seconds = self._decode, 0.0
        self.warned: set[str] = set()

    def _decode(self, payload: Payload) -> _Decoded:
        view = self.isolated.call(make_view, payload, self.viewing)
        if "latent" in payload.companions and not (self.vae or view.latents.shape):
            self._warn_once(
                "The source's latent files are left out, because they are of the whole video at its own size, "
                f"{view.original.width}×{view.original.height}. Keep that, or add a `model:` to encode these frames."
            )
        return _Decoded(view)

    def encode(self, batch: Sequence[_Decoded]) -> list[Row | Reject]:
        return [self._row(each.view) for each in batch]

    def _row(self, view: View) -> Row | Reject:
        size, latents = self.viewing.size, view.latents
        if self.vae:
            frames = (decode_image(frame).tobytes() for frame in view.frames)
            [halves] = self.vae.latents([frames], (len(view.frames), size.height, size.width))
            if not np.isfinite(halves).all():
                return Reject("non_finite", "the latents are not finite in float16")
            latents = SavedLatents(halves.tobytes(), halves.shape)
        return {
            "num_frames": len(view.frames),
            "frames": images_cell(list(view.frames)),
            "c2w": np.frombuffer(view.poses, np.float64).reshape(-1, 16),
            "intrinsics": np.frombuffer(view.intrinsics, np.float32).reshape(-1, 4),
            "width": size.width,
            "height": size.height,
            "original_frames": view.original_frames,
            "original_width": view.original.width,
            "original_height": view.original.height,
            "depths": view.depths,
            "latents": np.frombuffer(latents.values, np.float16),
            "latent_shape": latents.shape,
            "latents_normalised": self.normalised and bool(latents.shape),
        }

    def _warn_once(self, message: str) -> None:
        if message not in self.warned:
            self.warned.add(message)
            log.warning("%s", message)
