"""The loudness envelope against values worked by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from prebake.media.envelope import envelope, normalise_peak

HOP = 320


def frames_at(*levels):
    """A square wave, so that each frame's RMS is its level."""
    return (np.repeat(levels, HOP) * np.resize([1, -1], HOP * len(levels))).astype(np.float32)


def test_under_nine_frames_are_scaled_and_not_smoothed():
    assert_allclose(
        envelope(frames_at(0.25, 0.5, 1, 0.25, 0.25, 0.25, 0.25, 0.75), 8, HOP), np.array([0, 1, 3, 0, 0, 0, 0, 2]) / 3
    )


def test_a_frame_s_level_is_its_rms():
    one_spike_in_four = np.resize(np.float32([1, 0, 0, 0]), HOP)  # peak 1, mean 0.25, RMS 0.5
    assert_allclose(envelope(np.concatenate([frames_at(0, 1), one_spike_in_four]), 3, HOP), [0, 1, 0.5])


def test_nine_frames_are_averaged_over_those_that_exist():
    # The first frame is 1 of 5, 6, 7, 8 and 9 frames in the windows that reach it; the highest is 1/5.
    expected = [1, 5 / 6, 5 / 7, 5 / 8, 5 / 9, 0, 0, 0, 0]
    assert_allclose(envelope(frames_at(1, 0, 0, 0, 0, 0, 0, 0, 0), 9, HOP), expected)


def test_a_step_becomes_a_ramp_of_nine_frames():
    expected = [0] * 6 + [n / 9 for n in range(1, 9)] + [1] * 6
    assert_allclose(envelope(frames_at(*[0.25] * 10, *[1] * 10), 20, HOP), expected, atol=1e-12)


@pytest.mark.parametrize("frames", [1, 8, 9, 49, 599])
@pytest.mark.parametrize("hertz", [200, 1000])
def test_a_steady_tone_is_one_half_everywhere(frames, hertz):
    tone = 0.3 * np.sin(2 * np.pi * hertz * np.arange(frames * HOP + 80) / 16_000)
    assert envelope(normalise_peak(tone.astype(np.float32)), frames, HOP).tolist() == [0.5] * frames


def test_a_range_under_a_millionth_counts_as_steady():
    assert envelope(frames_at(0, 0.9e-6), 2, HOP).tolist() == [0.5, 0.5]
    assert envelope(frames_at(0, 1.1e-6), 2, HOP).tolist() == [0, 1]


def test_a_partial_frame_uses_its_samples_and_a_frame_past_the_end_repeats_it():
    assert_allclose(envelope(frames_at(0, 1, 0.5)[:-300], 5, HOP), [0, 1, 0.5, 0.5, 0.5])


def test_samples_after_the_last_frame_do_not_count():
    assert_allclose(envelope(frames_at(0.5, 0, 0.25, 1), 3, HOP), [1, 0, 0.5])


def test_the_peak_becomes_one_and_near_silence_is_not_blown_up():
    assert_allclose(normalise_peak(np.float32([0.1, -0.4])), [0.25, -1])
    assert_allclose(normalise_peak(np.float32([0, 1e-6])), [0, 0.01], rtol=1e-6)
