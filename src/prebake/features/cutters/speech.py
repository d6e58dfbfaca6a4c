"""`speech`: spans in which someone speaks, found by Silero."""

import math
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from prebake.errors import Reject
from prebake.features.ahead import AllAhead
from prebake.features.base import Column, Encoder, Spec
from prebake.features.cutter import Cutter
from prebake.features.cutters.pauses import TICKS, Rules, find_spans
from prebake.features.cutters.silero import FRAME, RATE, WEIGHTS, Silero
from prebake.features.feature import NotInFingerprint
from prebake.features.no_model import NoModel
from prebake.media.payload import Seconds
from prebake.media.recording import Recording
from prebake.media.sound.track import MAX_SECONDS
from prebake.store.cache import Row

CERTAIN = 255


class Speech(Cutter):
    columns = [Column("speech", pa.list_(pa.uint8()), f"The probability of speech in each 32 ms, out of {CERTAIN}")]
    sample_rate = RATE
    needs = ("onnxruntime", WEIGHTS.package)
    family = "speech"

    model: NoModel = None
    revision: NoModel = None
    min_seconds: NotInFingerprint[Seconds] = Field(default=2.0, ge=0, le=MAX_SECONDS)
    max_seconds: NotInFingerprint[Seconds] = Field(default=20.0, ge=0.1, le=MAX_SECONDS)
    threshold: NotInFingerprint[float] = Field(default=0.5, gt=0, lt=1)
    pause_seconds: NotInFingerprint[Seconds] = Field(default=0.5, ge=0, le=MAX_SECONDS)
    join_seconds: NotInFingerprint[Seconds] = Field(default=2.0, ge=0, le=MAX_SECONDS)
    pad_seconds: NotInFingerprint[Seconds] = Field(default=0.1, ge=0, le=MAX_SECONDS)

    @model_validator(mode="after")
    def _some_length_is_allowed(self) -> Self:
        rules = self._rules()
        if rules.shortest > rules.longest:
            raise ValueError(
                f"no span can last from `min_seconds: {self.min_seconds:g}` to `max_seconds: {self.max_seconds:g}`, "
                f"in steps of {1 / TICKS:g} s. Change one."
            )
        return self

    def describe(self, model: Path | None) -> Spec:
        return WEIGHTS.stated_in(super().describe(model))

    def load(self, model: Path | None, device: str) -> Encoder[Any]:
        silero = Silero()

        def listen(recording: Recording) -> Row:
            chances = silero.probabilities(recording.blocks())
            if not np.isfinite(chances).all():  # as a byte, it would pass for silence
                raise Reject("non_finite", "the probability of speech is NaN")
            return {"speech": np.rint(chances * CERTAIN).astype(np.uint8)}

        return AllAhead(listen)

    def spans(self, row: Row, seconds: Seconds) -> list[tuple[Seconds, Seconds]]:
        frames, tick = np.asarray(row["speech"], np.float32) / CERTAIN, RATE // TICKS
        ticks = min(_ticks_within(seconds), len(frames) * FRAME // tick)
        chances = frames[(np.arange(ticks) * tick + tick // 2) // FRAME]
        return [(start / TICKS, end / TICKS) for start, end in find_spans(chances, self._rules())]

    def _rules(self) -> Rules:
        shortest, longest = max(-_ticks_within(-self.min_seconds), 1), _ticks_within(self.max_seconds)
        others = (round(each * TICKS) for each in (self.pause_seconds, self.join_seconds, self.pad_seconds))
        return Rules(self.threshold, shortest, longest, *others)


def _ticks_within(seconds: Seconds) -> int:
    return math.floor(round(seconds * TICKS, 6))
