"""A sample's measured length, for `keep_if: {duration: ...}` where the source states none. A header may be wrong."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from prebake.features.ahead import AllAhead
from prebake.features.base import Column, Encoder, Estimate
from prebake.features.cutter import STREAMING_BYTES
from prebake.features.feature import SECONDS_PER_SAMPLE, Feature
from prebake.features.inputs import FromMedia
from prebake.media.kinds import Medium
from prebake.media.payload import Payload, Seconds

DURATION = "duration"
COST_OF_A_SECOND = 0.02  # it is only decoded


class _Length(NamedTuple):
    seconds: Seconds


def duration_of(media: Medium) -> Feature:
    class Duration(Feature):
        reads = FromMedia(media)
        columns = [Column(DURATION, pa.float64(), "In seconds")]

        of: str = media.name  # a video and its sound may differ

        def make_decoder(self) -> Callable[[Payload], Any]:
            return lambda payload: _Length(media.exact_seconds(payload))

        def load(self, model: Path | None, device: str) -> Encoder[Any]:
            return AllAhead(lambda length: {DURATION: length.seconds})

        def estimate(self, seconds: Seconds) -> Estimate:
            return Estimate(seconds * COST_OF_A_SECOND + SECONDS_PER_SAMPLE, STREAMING_BYTES // 64)

    return Duration(kind=DURATION)
