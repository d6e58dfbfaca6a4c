"""How loud a clip sounds, in LUFS, by ITU-R BS.1770."""

import threading

import numpy as np

from prebake.media.audio import Audio
from prebake.media.resample import resample

SILENCE = -70.0  # the standard's gate: it counts nothing quieter
_BLOCK_SECONDS = 0.4
_LOWEST_RATE = 8000  # the standard's shelf at 1.5 kHz needs room above it
_METER = threading.Lock()  # it swaps the process's warning filters


def loudness_of(audio: Audio) -> float:
    """Never below `SILENCE`. A clip shorter than the standard's block is measured as if it repeated."""
    import pyloudnorm  # it brings SciPy, which takes a second

    rate = max(audio.rate, _LOWEST_RATE)
    samples = resample(audio, rate)
    samples = np.resize(samples, max(len(samples), int(_BLOCK_SECONDS * rate) + 1))
    with _METER:
        return max(SILENCE, float(pyloudnorm.Meter(rate).integrated_loudness(samples)))
