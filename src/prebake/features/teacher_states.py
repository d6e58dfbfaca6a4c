"""`teacher_states`: a frozen speech model's states for each frame, and what its classifier makes of them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, Self

import pyarrow as pa
from pydantic import Field, model_validator

from prebake.errors import TerminalError
from prebake.features.base import Column, Encoder, Spec
from prebake.features.compute import Compute, Precision
from prebake.features.feature import Feature
from prebake.features.models import files_at
from prebake.features.resampling import with_resampler
from prebake.features.speech.whisper_config import WINDOW_SECONDS
from prebake.features.teachers.config import TeacherConfig, read_teacher_config, teacher_files
from prebake.media.payload import Seconds
from prebake.media.resample import Resampler
from prebake.media.sound.track import MAX_SECONDS

EMOTION2VEC = "emotion2vec/emotion2vec_plus_base"


class TeacherStates(Feature):
    columns = [Column("cut_seconds", pa.float32(), "Seconds cut from the clip's end; 0 if it is whole")]
    model_folders = ("",)

    model: str = Field(default=EMOTION2VEC, min_length=1)
    layer: int = Field(default=-1, strict=True)
    pool: Literal["mean"] | None = None
    min_seconds: Seconds = Field(default=0.5, ge=0)
    max_seconds: Seconds = Field(default=12.0, gt=0, le=MAX_SECONDS)
    precision: Precision = "float32"
    resampler: Resampler = "soxr"

    @model_validator(mode="after")
    def _lengths_are_in_order(self) -> Self:
        if self.min_seconds > self.max_seconds:
            raise ValueError(
                f"`min_seconds: {self.min_seconds:g}` is more than `max_seconds: {self.max_seconds:g}`. Change one."
            )
        return self

    def model_files(self, names: list[str]) -> list[str]:
        if files := teacher_files(names):
            return files
        raise TerminalError(
            f"The model {self.model} has neither a config.yaml with one .pt file, nor a config.json with weights. "
            f"Set `model:` to a whole folder, or to a teacher such as {EMOTION2VEC} or facebook/wav2vec2-base-960h."
        )

    def describe(self, model: Path | None) -> Spec:
        config = read_teacher_config(files_at(self, model))
        if not config.frames(round(self.max_seconds * config.sample_rate)):
            raise TerminalError(f"`max_seconds: {self.max_seconds:g}` leaves {self.model} no frame. Raise it.")
        if config.is_whisper and self.max_seconds > WINDOW_SECONDS:
            raise TerminalError(
                f"`max_seconds: {self.max_seconds:g}` is more than the {WINDOW_SECONDS} s that {self.model} hears at "
                "once. Lower it, and `cut:` longer clips."
            )
        layer, labels = self._layer_of(config), list(config.labels.values())
        spec = Spec(
            family=config.family,
            needs=("torch", config.family),
            columns=[*(_pooled_columns if self.pool else _frame_columns)(config, layer), *self.columns],
            settings={name: value for name, value in self.settings.items() if value is not None} | {"layer": layer},
            facts={"sample_rate": config.sample_rate, "frame_rate": config.sample_rate / config.hop}
            | ({"labels": labels} if labels else {}),
        )
        return with_resampler(spec, self.resampler)

    def load(self, model: Path | None, device: str) -> Encoder[Any]:
        from prebake.features.teachers.encoder import StateEncoder

        config = read_teacher_config(files_at(self, model))
        return StateEncoder(
            config,
            Compute(device, self.precision, self.batch_seconds),
            layer=self._layer_of(config),
            min_seconds=self.min_seconds,
            max_seconds=self.max_seconds,
            resampler=self.resampler,
            is_pooled=self.pool is not None,
        )

    def _layer_of(self, config: TeacherConfig) -> int:
        layers = config.depth + 1  # 0 is the first block's input
        if not -layers <= self.layer < layers:
            raise TerminalError(
                f"{self.model} has no `layer: {self.layer}`. Use 0 to {config.depth}, or count back from -1, the last."
            )
        return self.layer % layers


def _frame_columns(config: TeacherConfig, layer: int) -> Iterator[Column]:
    meaning = f"Each frame's state after layer {layer} of {config.depth}"
    yield Column("states", _frames_of(config.width), meaning, role="states")
    if config.labels:
        meaning = "Each frame's probability of each label, in the labels' order"
        yield Column("probs", _frames_of(len(config.labels)), meaning, role="probabilities")
        meaning = "Each frame's intensity: √(top probability) × loudness envelope"
        yield Column("inten", _frames_of(1), meaning, role="states")


def _pooled_columns(config: TeacherConfig, layer: int) -> Iterator[Column]:
    """`inten` is on its clip's own scale, so its mean would compare with no other clip's."""
    meaning = f"The mean of the frames' states after layer {layer} of {config.depth}"
    yield Column("states", pa.list_(pa.float16(), config.width), meaning, role="states")
    if config.labels:
        meaning = "The mean of the frames' probabilities of each label, in the labels' order"
        yield Column("probs", pa.list_(pa.float16(), len(config.labels)), meaning, role="probabilities")


def _frames_of(width: int) -> pa.DataType:
    return pa.list_(pa.list_(pa.float16(), width))
