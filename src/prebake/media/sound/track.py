"""A file's sound as a decoder gives it, and the limits on it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prebake.errors import Reject
from prebake.media.payload import Seconds

MAX_SECONDS = 6 * 3600
BLOCK_VALUES = 1 << 20  # 4 MB, which holds most clips whole

Channels = NDArray[np.float32]  # [N, C]


@dataclass(frozen=True)
class Track:
    """Of an open file, which is read once: by `blocks`, or by `between`."""

    rate: int
    channels: int
    frames: int  # what the header states, or 0
    blocks: Iterator[Channels]  # from the start. All that comes before a fault is given first
    between: Callable[[int, int], Iterator[Channels]] | None = None  # where seeking is exact. A fault ends it early


@dataclass(frozen=True)
class Limit:
    seconds: Seconds = math.inf
    values: float = math.inf  # samples × channels

    def check(self, frames: int, channels: int, rate: int) -> None:
        if frames > self.seconds * rate:
            raise Reject("too_long", f"over {self.seconds / 3600:g} hours")
        if frames * channels > self.values:
            raise Reject("too_long", f"over {self.values:,} samples in all channels")


HELD = Limit(MAX_SECONDS, 1 << 31)  # 6 hours in stereo at 48 kHz
STREAMED = Limit(24 * 3600)
NO_LIMIT = Limit()


def check_whole(decoded: Seconds, stated: Seconds, slack: Seconds) -> None:
    """`slack` allows for the padding that lossy encoders count and decoders drop."""
    if decoded < stated - slack:
        raise Reject("truncated", f"the header says {stated:.2f} s, and the file holds {decoded:.2f} s")
