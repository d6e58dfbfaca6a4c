"""`windows`: spans of one length, whatever the sound."""

import math
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
from pydantic import Field, model_validator

from prebake.features.ahead import AllAhead
from prebake.features.base import Column, Encoder
from prebake.features.cutter import Cutter
from prebake.features.feature import NotInFingerprint
from prebake.features.no_model import NoModel
from prebake.media.payload import Seconds
from prebake.media.recording import Recording
from prebake.media.sound.track import MAX_SECONDS
from prebake.store.cache import Row

SHORTEST = 0.01
SHORTEST_LAST = 1.0  # by default


class Windows(Cutter):
    columns = [Column("file_seconds", pa.float64(), "The file's length, as decoded")]

    model: NoModel = None
    revision: NoModel = None
    seconds: NotInFingerprint[Seconds] = Field(default=10.0, ge=SHORTEST, le=MAX_SECONDS)
    stride: NotInFingerprint[Seconds | None] = Field(default=None, ge=SHORTEST, le=MAX_SECONDS)
    min_seconds: NotInFingerprint[Seconds | None] = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _lengths_are_in_order(self) -> Self:
        if self.min_seconds and self.min_seconds > self.seconds:
            raise ValueError(
                f"`min_seconds: {self.min_seconds:g}` is more than `seconds: {self.seconds:g}`. Change one."
            )
        return self

    def load(self, model: Path | None, device: str) -> Encoder[Any]:
        return AllAhead(_measure)

    def spans(self, row: Row, seconds: Seconds) -> list[tuple[Seconds, Seconds]]:
        # In milliseconds, so that no error builds up along the file.
        length, stride = round(self.seconds * 1000), round((self.stride or self.seconds) * 1000)
        shortest = min(SHORTEST_LAST, self.seconds) if self.min_seconds is None else self.min_seconds
        end = math.floor(round(row["file_seconds"] * 1000, 6))
        # The first window to reach the end is the last: any later one would lie inside it.
        starts = range(0, min(max(end - length, 0) + stride, end), stride)
        windows = [(start, min(start + length, end)) for start in starts]
        return [(start / 1000, stop / 1000) for start, stop in windows if stop - start >= round(shortest * 1000)]


def _measure(recording: Recording) -> Row:
    return {"file_seconds": sum(map(len, recording.blocks())) / recording.rate}
