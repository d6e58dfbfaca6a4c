"""A clip's loudness over time, on its own scale."""

import numpy as np
from numpy.typing import NDArray

from prebake.media.audio import Samples

MIN_PEAK = 1e-4
SMOOTHING_FRAMES = 9
MIN_RANGE = 1e-6


def normalise_peak(samples: Samples) -> Samples:
    return samples / np.float32(max(np.abs(samples).max(), MIN_PEAK))


def envelope(samples: Samples, frames: int, hop: int) -> NDArray[np.float64]:
    """[frames]: the smoothed RMS of each `hop` samples, from 0 at its lowest to 1 at its highest."""
    power = np.square(samples[: frames * hop], dtype=np.float64)
    starts = np.arange(0, len(power), hop)
    level = np.sqrt(np.add.reduceat(power, starts) / np.diff(starts, append=len(power)))
    level = np.pad(level, (0, frames - len(level)), "edge")
    if frames >= SMOOTHING_FRAMES:
        # Over the frames that exist: zeros beyond the ends would turn a steady tone into a ramp.
        window = np.ones(SMOOTHING_FRAMES)
        level = np.convolve(level, window, "same") / np.convolve(np.ones(frames), window, "same")
    span = np.ptp(level)
    return (level - level.min()) / span if span >= MIN_RANGE else np.full(frames, 0.5)
