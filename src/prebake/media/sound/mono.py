"""Channels to their average, or a reject for samples that would give nonsense."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from prebake.errors import Reject
from prebake.media.sound.track import Channels

MAX_PEAK = 1000.0  # full scale is 1; past this, the file holds integers saved as floats, or garbage
CANCELLED_BELOW = 0.1  # the average's level, as a share of its channels'


def mono_blocks(blocks: Iterator[Channels]) -> Iterator[NDArray[np.float32]]:
    """No bad sample is given. The rest is still read, so that the reject does not depend on where blocks end."""
    frames, peak, energy, mono_energy = 0, np.float32(0), 0.0, 0.0
    for block in blocks:
        frames += len(block)
        peak = np.maximum(peak, np.maximum(block.max(), -block.min()))
        if peak <= MAX_PEAK:
            mono = _average(block)
            if block.shape[1] > 1:
                energy += float(np.vdot(block, block)) / block.shape[1]
                mono_energy += float(np.vdot(mono, mono))
            yield mono
    if not frames:
        raise Reject("empty", "the file has a header and no samples")
    if not np.isfinite(peak):
        raise Reject("non_finite", "the audio holds NaN or infinite samples")
    if peak > MAX_PEAK:
        raise Reject("out_of_range", f"samples reach {peak:.3g}, and full scale is 1")
    if energy > 1e-8 * frames and mono_energy < CANCELLED_BELOW**2 * energy:
        raise Reject("channels_cancel", "the channels are in opposite phase, so their average is nearly silent")


def _average(block: Channels) -> NDArray[np.float32]:
    if block.shape[1] == 1:
        return block[:, 0]
    mono: NDArray[np.float32]
    if block.shape[1] == 2:  # `mean` is far slower. It starts from 0, and so gives no negative zero
        mono = np.divide(block[:, 0] + block[:, 1] + np.float32(0), 2, dtype=np.float32)
    else:
        mono = block.mean(axis=1, dtype=np.float32)
    return mono
