"""Sample-rate conversion. The method changes a codec's tokens, so it is part of a fingerprint."""

import soxr

from prebake.media.audio import Audio, Samples

RESAMPLER = "soxr"


def resample(audio: Audio, rate: int) -> Samples:
    if audio.rate == rate:
        return audio.samples
    samples: Samples = soxr.resample(audio.samples, audio.rate, rate, quality="HQ")
    return samples
