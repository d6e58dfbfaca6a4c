"""`frames`: an image's or a video's frames at a training size, as lossless images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import field_validator

from prebake.features.base import Column, Encoder, Spec
from prebake.features.framed import FACT_COLUMNS, ClipDecoder, VisualFeature
from prebake.media.clip import FramedClip
from prebake.media.payload import Seconds
from prebake.media.png import encode_png
from prebake.store.cache import Row
from prebake.store.media_columns import IMAGES, images_cell


class Frames(VisualFeature):
    columns = [Column("frames", IMAGES, "The frames in order, as 8-bit RGB PNGs", role="pixels"), *FACT_COLUMNS]

    @field_validator("model")
    @classmethod
    def _has_no_model(cls, model: str) -> None:
        raise ValueError("`frames` uses no model. Take this out, or use `kind: latents`.")

    def describe(self, model: Path | None) -> Spec:
        return Spec(self.columns, self.settings)

    def load(self, model: Path | None, device: str) -> Encoder[Any]:
        return _FrameEncoder(ClipDecoder(self.framing, encode_png, self.decode_seconds))


@dataclass(frozen=True)
class _Finished:
    row: Row
    seconds: Seconds


class _FrameEncoder(Encoder[_Finished]):
    """There is no model, so all the work is done ahead."""

    device, batch_seconds = "cpu", 0.0

    def __init__(self, decode: ClipDecoder) -> None:
        self.decode = decode

    def prepare(self, clip: FramedClip) -> _Finished:
        return _Finished({"frames": images_cell(clip.frames), **clip.facts._asdict()}, clip.seconds)

    def encode(self, batch: Sequence[_Finished]) -> list[Row]:
        return [each.row for each in batch]
