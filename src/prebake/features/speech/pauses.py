"""Where audio may be cut, and whether it can hold speech at all, by the signal alone."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from prebake.features.speech.whisper_config import RATE, WINDOW
from prebake.media.audio import Samples

STEP = RATE // 100
PAUSE_STEPS = 20  # longer than the closure of a consonant
SHORTEST_REST = 2 * RATE  # a scrap of a word, alone in a window, is misheard

FRAME = 512
BANDS, BAND_BINS, FIRST_BIN = 16, 8, 4  # of 250 Hz each, from 125 Hz
SYLLABLE_FRAMES = 5  # about 0.1 s, which a click does not last
RISE = 8  # in power, over the band's floor: 9 dB

PITCH_FRAME, PITCH_POINTS = 640, 1024
HARMONICS = slice(6, 128)  # bins, from 90 to 2,000 Hz
PERIODS = slice(RATE // 500, RATE // 60)
VOWEL_STEPS = 4
PERIODIC = 0.26  # room noise reached 0.24, and a word or a noisy sentence no less than 0.28


def windows_of(samples: Samples) -> Iterator[Samples]:
    """Views that Whisper can hear whole, which meet at pauses."""
    while len(samples) > WINDOW:
        cut = _quietest(samples, WINDOW // 2, min(WINDOW, len(samples) - SHORTEST_REST))
        yield samples[:cut]
        samples = samples[cut:]
    yield samples


def halves_of(samples: Samples) -> list[Samples]:
    cut = _quietest(samples, len(samples) // 4, len(samples) * 3 // 4)
    return [samples[:cut], samples[cut:]]


def is_steady(samples: Samples) -> bool:
    """Silence, hiss, hum or a tone, at any level: no band rises above its own floor for as long as a syllable.

    Whisper writes words for these, and not every Whisper's no-speech token can be trusted to say so.
    """
    if len(samples) <= FRAME * (SYLLABLE_FRAMES + 1) // 2:
        return True
    frames = sliding_window_view(np.diff(samples), FRAME)[:: FRAME // 2]  # the difference flattens rumble
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME))) ** 2
    bands = power[:, FIRST_BIN : FIRST_BIN + BANDS * BAND_BINS].reshape(-1, BANDS, BAND_BINS).sum(axis=2)
    if not len(sounding := bands[bands.any(axis=1)]):  # digital silence is nobody's floor
        return True
    floor = np.quantile(sounding, 0.2, axis=0) + 1e-7 * np.median(sounding.sum(axis=1))  # above a tone's leakage
    return not sliding_window_view(bands > RISE * floor, SYLLABLE_FRAMES, axis=0).all(axis=2).any()


def is_voiced(samples: Samples) -> bool:
    """Whether it has a voice's pitch anywhere, for as long as a short vowel. It must not be steady."""
    frames = sliding_window_view(samples, PITCH_FRAME)[::STEP]
    frames = (frames - frames.mean(axis=1, keepdims=True)) * np.hanning(PITCH_FRAME)
    spectra = np.abs(np.fft.rfft(frames, PITCH_POINTS))[:, : HARMONICS.stop]  # not squared, or one rumble would rule
    spectra[:, : HARMONICS.start] = 0
    likeness = np.fft.irfft(spectra, PITCH_POINTS)  # of each frame to itself, by delay
    is_periodic = likeness[:, PERIODS].max(axis=1) > PERIODIC * likeness[:, 0]
    return bool(sliding_window_view(is_periodic, VOWEL_STEPS).all(axis=1).any())


def _quietest(samples: Samples, start: int, stop: int) -> int:
    steps = samples[start : stop - (stop - start) % STEP].reshape(-1, STEP)
    power = np.convolve(steps.var(axis=1, dtype=np.float64), np.ones(PAUSE_STEPS), "valid")
    last = len(power) - 1 - int(power[::-1].argmin())  # of equals, so that windows are few
    return start + (last + PAUSE_STEPS // 2) * STEP
