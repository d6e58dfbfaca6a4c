"""A recipe's `audio:` trims a clip and sets its loudness, and never clips it."""

import numpy as np
import pytest

from prebake.errors import Reject
from prebake.media.audio import Audio
from prebake.media.loudness import loudness_of
from prebake.media.resample import resample
from prebake.media.treatment import CEILING, Treatment
from support.project import noise

RATE = 48_000


def tone(seconds, level=1.0, rate=RATE):
    return (level * np.sin(2 * np.pi * 997 * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


@pytest.mark.parametrize("seconds", [0.01, 0.399, 0.4, 0.401, 3])
def test_the_standard_s_own_tone(seconds):
    assert loudness_of(Audio(tone(seconds), RATE)) == pytest.approx(-3.01, abs=0.1)


@pytest.mark.parametrize(("seconds", "level", "rate"), [(2, 0.003, RATE), (2, 1, 16_000), (0.1, 0.1, 8000)])
def test_a_clip_is_brought_to_the_loudness(seconds, level, rate):
    treated = Treatment(loudness=-23).apply(Audio(tone(seconds, level, rate), rate))
    assert (loudness_of(treated), treated.samples.dtype) == (pytest.approx(-23, abs=0.01), np.float32)


@pytest.mark.parametrize("samples", [np.sign(tone(1)), np.sign(noise(0, 1, RATE)), np.tile([1, 1, -1, -1], 9000)])
def test_gain_never_clips_at_any_rate(samples):
    treated = Treatment(loudness=0).apply(Audio(samples.astype(np.float32) / 100, RATE))
    peaks = [np.abs(resample(treated, rate)).max() for rate in (11_025, 16_000, 24_000, 32_000, 44_100, RATE)]
    assert CEILING - 1e-3 < max(peaks) <= 1


@pytest.mark.parametrize("offset", [0, 0.1])
def test_only_the_ends_are_trimmed(offset):
    hiss = noise(0, 1, RATE) / 1000
    samples = np.concatenate([hiss, tone(0.2), hiss, tone(0.2, 0.02), hiss]) + np.float32(offset)
    trimmed = Treatment(trim=True).apply(Audio(samples, RATE))
    assert np.array_equal(trimmed.samples, samples[round(0.95 * RATE) : round(2.45 * RATE)])


def test_a_clip_with_no_silence_stays_whole():
    assert len(Treatment(trim=True).apply(Audio(tone(0.111), RATE)).samples) == 5328


@pytest.mark.parametrize("length", [1, 100, RATE])
def test_silence_has_no_gain_and_cannot_be_trimmed(length):
    silence = Audio(np.zeros(length, np.float32), RATE)
    assert loudness_of(silence) == -70
    assert not Treatment(loudness=-23).apply(silence).samples.any()
    with pytest.raises(Reject, match="silent"):
        Treatment(trim=True).apply(silence)
