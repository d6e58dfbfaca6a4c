"""A file's sound as a decoder gives it, and the limits on it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prebake.errors import Reject
from prebake.media.payload import Seconds

MAX_SECONDS = 6 * 3600
MAX_VALUES = 1 << 31  # samples × channels: 6 hours in stereo at 48 kHz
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


def check_size(frames: int, channels: int, rate: int) -> None:
    if frames > MAX_SECONDS * rate:
        raise Reject("too_long", f"over {MAX_SECONDS / 3600:g} hours")
    if frames * channels > MAX_VALUES:
        raise Reject("too_long", f"over {MAX_VALUES:,} samples in all channels")


def check_whole(decoded: Seconds, stated: Seconds, slack: Seconds) -> None:
    """`slack` allows for the padding that lossy encoders count and decoders drop."""
    if decoded < stated - slack:
        raise Reject("truncated", f"the header says {stated:.2f} s, and the file holds {decoded:.2f} s")
