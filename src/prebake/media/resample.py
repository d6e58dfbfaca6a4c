"""Sample-rate conversion. The method changes a codec's tokens, so it is part of a fingerprint."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
import soxr

from prebake.errors import Reject, TerminalError
from prebake.media.audio import Audio, Samples, held_whole
from prebake.media.sound.track import BLOCK_VALUES

Resampler = Literal["soxr", "torchaudio"]

MAX_TORCHAUDIO_TAPS = 1 << 25  # 128 MB, and several times that while the filter is built


def resample(audio: Audio, rate: int, method: Resampler = "soxr") -> Samples:
    if audio.rate == rate:
        return audio.samples
    with held_whole(lambda: int(audio.seconds * max(audio.rate, rate))):
        if method == "torchaudio":
            return _with_torchaudio(audio, rate)
        samples: Samples = soxr.resample(audio.samples, audio.rate, rate, quality="HQ")
    return samples


def at_rate(audio: Audio, rate: int) -> Audio:
    """For a feature, which is never given no samples."""
    if not len(samples := resample(audio, rate)):
        raise no_samples(rate)
    return Audio(samples, rate)


def no_samples(rate: int) -> Reject:
    return Reject("too_short", f"it is less than one sample at {rate} Hz")


def resample_blocks(blocks: Iterator[Samples], old_rate: int, rate: int) -> Iterator[Samples]:
    """Together, the very samples that `resample` gives by soxr."""
    if old_rate == rate:
        yield from blocks
        return
    stream = soxr.ResampleStream(old_rate, rate, 1, quality="HQ")
    step = max(BLOCK_VALUES * old_rate // rate, 1)
    parts = (block[start : start + step] for block in blocks for start in range(0, len(block), step))
    yield from filter(len, map(stream.resample_chunk, parts))
    yield from filter(len, [stream.resample_chunk(np.empty(0, np.float32), last=True)])


def _with_torchaudio(audio: Audio, rate: int) -> Samples:
    try:
        import torch
        from torchaudio import functional
    except (ImportError, OSError) as error:
        raise TerminalError(
            f"`resampler: torchaudio` cannot import torchaudio ({error}). Install the build that matches this torch; "
            "or run `make install-models`, and set $PREBAKE_WORKER_PYTHON to its .venv-models/bin/python."
        ) from None
    # Its filter grows with the product of the two rates, in lowest terms.
    if audio.rate * rate // math.gcd(audio.rate, rate) ** 2 > MAX_TORCHAUDIO_TAPS:
        raise Reject("odd_rate", f"torchaudio needs too much memory for {audio.rate} Hz to {rate} Hz; soxr does not")
    samples: Samples = functional.resample(torch.tensor(audio.samples), audio.rate, rate).numpy()
    return samples
