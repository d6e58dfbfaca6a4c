"""Recordings whose cuts and levels are known: steady bursts, with half a second of silence around each."""

import numpy as np
import soundfile

RATE = 8000


def write_bursts(path, *levels, seconds=1.0):
    """Burst n starts at 0.5 + n * (seconds + 0.5)."""
    gap = np.zeros(RATE // 2)
    pieces = [piece for level in levels for piece in (np.full(round(seconds * RATE), level), gap)]
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.concatenate([gap, *pieces]), RATE, format="WAV")
    return path
