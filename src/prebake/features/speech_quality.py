"""`speech_quality`: numbers that tell a clean clip from a noisy, a faint or an overdriven one."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from prebake.cores import usable_cores
from prebake.features.base import Column, Encoder, Spec
from prebake.features.feature import Feature
from prebake.features.inputs import FromAudio
from prebake.features.no_model import NoModel
from prebake.features.quality.dnsmos import WEIGHTS, Dnsmos, at_model_rate
from prebake.media.audio import Audio, Samples
from prebake.media.loudness import SILENCE, loudness_of
from prebake.media.payload import Seconds
from prebake.store.cache import Row

FULL_SCALE = 0.99  # 8-bit audio reaches only 127/128


class SpeechQuality(Feature):
    reads = FromAudio(untouched=True)
    columns = [
        Column("dnsmos", pa.float32(), "DNSMOS P.835's overall quality, from about 1 (bad) to 5", bounds=(0, 5)),
        Column("dnsmos_signal", pa.float32(), "Its score for the voice alone", bounds=(0, 5)),
        Column("dnsmos_background", pa.float32(), "Its score for the background; higher is quieter", bounds=(0, 5)),
        Column("loudness", pa.float32(), "Integrated loudness, in LUFS", bounds=(SILENCE, None)),
        Column("clipped", pa.float32(), "The share of samples at full scale", bounds=(0, 1)),
    ]
    needs = ("onnx", "onnxruntime", WEIGHTS.package)
    family = "speech"

    model: NoModel = None
    revision: NoModel = None

    def describe(self, model: Path | None) -> Spec:
        return WEIGHTS.stated_in(super().describe(model))

    def load(self, model: Path | None, device: str) -> Encoder[Any]:
        return _Scorer()


class _Measured(NamedTuple):
    samples: Samples  # at the model's rate
    seconds: Seconds
    levels: Row


class _Scorer(Encoder[_Measured]):
    device = "cpu"
    batch_seconds = 0.0

    def __init__(self) -> None:
        self._dnsmos = Dnsmos(_cores())

    def prepare(self, clip: Audio, /) -> _Measured:
        clipped = np.count_nonzero(clip.samples >= FULL_SCALE) + np.count_nonzero(clip.samples <= -FULL_SCALE)
        levels = {"loudness": loudness_of(clip), "clipped": clipped / len(clip.samples)}
        return _Measured(at_model_rate(clip), clip.seconds, levels)

    def encode(self, batch: Sequence[_Measured]) -> list[Row]:
        names = ("dnsmos_signal", "dnsmos_background", "dnsmos")
        return [dict(zip(names, self._dnsmos.scores(clip.samples), strict=True), **clip.levels) for clip in batch]


def _cores() -> int:
    """As many as torch would take for the other kinds."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() else usable_cores()
