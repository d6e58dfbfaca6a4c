"""Audio in, each clip's own states out, for any teacher."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from prebake.errors import Reject
from prebake.features.base import Encoder
from prebake.features.compute import Compute
from prebake.features.device import computing_in, inference, stack_on, warn_if_unsuited
from prebake.features.teachers.config import TeacherConfig
from prebake.features.tuning.choice import Tunable, tune
from prebake.features.tuning.patches import Outputs
from prebake.media.audio import Audio, Samples
from prebake.media.envelope import envelope, normalise_peak
from prebake.media.payload import Seconds
from prebake.media.resample import Resampler, resample
from prebake.store.cache import Row

RESAMPLER_REACH: Seconds = 1.0  # far more than either filter looks ahead


class Teacher(Tunable, Protocol):
    def __call__(self, audio: torch.Tensor, lengths: list[int]) -> tuple[torch.Tensor, torch.Tensor | None]:
        """[B, N] to the chosen layer's states [B, T, D] and, with a head, its logits [B, T, classes]."""


@dataclass(frozen=True)
class TeacherInput:
    samples: Samples  # as the model takes them
    envelope: NDArray[np.float64]  # [T]
    seconds: Seconds
    cut_seconds: Seconds


class StateEncoder(Encoder[TeacherInput]):
    device: torch.device

    def __init__(
        self,
        config: TeacherConfig,
        compute: Compute,
        *,
        layer: int,
        min_seconds: Seconds,
        max_seconds: Seconds,
        resampler: Resampler,
        is_pooled: bool,
    ) -> None:
        self._config, self._resampler, self._is_pooled = config, resampler, is_pooled
        self._min_seconds, self._max_seconds = min_seconds, max_seconds
        self.device, self._precision = torch.device(compute.device), compute.precision
        warn_if_unsuited(self.device, self._precision)
        self._teacher = _load_teacher(config, layer, self.device)
        self.batch_seconds, self.lanes = tune(self._teacher, self._probe, config.sample_rate, self.device, compute)

    def prepare(self, audio: Audio) -> TeacherInput:
        rate = self._config.sample_rate
        if audio.seconds < self._min_seconds:
            raise Reject("too_short", f"{audio.seconds:.4f} s is less than `min_seconds: {self._min_seconds:g}`")
        start = Audio(audio.samples[: round((self._max_seconds + RESAMPLER_REACH) * audio.rate)], audio.rate)
        samples = resample(start, rate, self._resampler)[: round(self._max_seconds * rate)]
        if not (frames := self._config.frames(len(samples))):
            raise Reject("too_short", f"{audio.seconds:.4f} s is less than the model needs for one frame")
        full_scale = normalise_peak(samples)
        return TeacherInput(
            # Whisper learnt from clips at their own levels, and its users' scripts leave them so.
            samples=samples if self._config.is_whisper else self._standardise(full_scale),
            envelope=envelope(full_scale, frames, self._config.hop),
            seconds=len(samples) / rate,
            cut_seconds=max(audio.seconds - self._max_seconds, 0.0),
        )

    def _standardise(self, samples: Samples) -> Samples:
        if (floor := self._config.variance_floor) is None:
            return samples
        standard: Samples = (samples - samples.mean()) / np.sqrt(samples.var() + floor)
        return standard

    def encode(self, batch: Sequence[TeacherInput]) -> list[Row | Reject]:
        with inference():
            with computing_in(self._precision, self.device):
                states, logits = self._run([clip.samples for clip in batch])
            outputs = {"states": states}
            if logits is not None:
                outputs["probs"] = logits[..., list(self._config.labels)].float().softmax(dim=-1)
            if self._is_pooled:
                outputs = {name: _means(batch, values) for name, values in outputs.items()}
            outputs["states"] = outputs["states"].half()
            arrays = {name: values.cpu().numpy() for name, values in outputs.items()}
        rows = [{name: values[n] for name, values in arrays.items()} for n in range(len(batch))]
        return [
            _row(clip, row if self._is_pooled else _frames(clip, row)) for clip, row in zip(batch, rows, strict=True)
        ]

    def _run(self, clips: Sequence[Samples]) -> tuple[torch.Tensor, torch.Tensor | None]:
        lengths = [len(clip) for clip in clips]
        return self._teacher(stack_on(self.device, clips, max(lengths)), lengths)

    def _probe(self, clips: Sequence[Samples]) -> list[Outputs]:
        outputs = [each for each in self._run(clips) if each is not None]
        return [[each[n, : self._config.frames(len(clip))] for each in outputs] for n, clip in enumerate(clips)]


def _means(batch: Sequence[TeacherInput], padded: torch.Tensor) -> torch.Tensor:
    return torch.stack([padded[n, : len(clip.envelope)].float().mean(dim=0) for n, clip in enumerate(batch)])


def _frames(clip: TeacherInput, padded: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    columns = {name: values[: len(clip.envelope)] for name, values in padded.items()}
    if "probs" in columns:
        confidence = columns["probs"].max(axis=1).clip(0, 1)
        columns["inten"] = (np.sqrt(confidence) * clip.envelope)[:, None]
    return columns


def _row(clip: TeacherInput, columns: dict[str, NDArray[Any]]) -> Row | Reject:
    # Copies, so that a row does not keep its whole batch in memory.
    columns = {name: np.array(values, np.float16, order="C") for name, values in columns.items()}
    for name, values in columns.items():
        if not np.isfinite(values).all():
            return Reject("non_finite", f"the model's `{name}` are NaN, or too large for float16")
    return {**columns, "cut_seconds": clip.cut_seconds}


def _load_teacher(config: TeacherConfig, layer: int, device: torch.device) -> Teacher:
    if config.family == "funasr":
        from prebake.features.teachers.emotion2vec import Emotion2vecTeacher

        return Emotion2vecTeacher(config, layer, device)
    if config.is_whisper:
        from prebake.features.teachers.whisper import WhisperTeacher

        return WhisperTeacher(config, layer, device)
    from prebake.features.teachers.wav2vec2 import Wav2Vec2Teacher

    return Wav2Vec2Teacher(config, layer, device)
