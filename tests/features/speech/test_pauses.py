import numpy as np
import pytest

from prebake.features.speech.pauses import halves_of, is_steady, is_voiced, windows_of
from support.project import noise
from support.speech import DEMO_CLIPS, demo_speech, read_at

TIME = np.arange(20 * 16_000) / 16_000
TONE = np.sin(2 * np.pi * 440 * TIME)
STEADY = {
    "nothing": TIME[:0],
    "a blip": noise(1, 0.09),
    "digital silence": 0 * TIME,
    "an offset": 0 * TIME + 0.1,
    "hiss": noise(1, 20),
    "rumble": np.cumsum(noise(1, 20)) / 500,
    "hum": sum(np.sin(2 * np.pi * 50 * n * TIME) / n for n in range(1, 9)),
    "a tone": TONE,
    "beeps": TONE * (TIME % 1 < 0.5),
    "padded hiss": noise(1, 20) * (TIME > 12),
    "clicks": noise(1, 20) / 500 + (np.arange(len(TIME)) % 13_000 == 0),
}


@pytest.mark.parametrize("name", STEADY)
def test_steady_sound_holds_no_speech(name):
    assert is_steady(STEADY[name].astype(np.float32))


@pytest.mark.parametrize("path", DEMO_CLIPS[:3], ids=lambda path: path.name)
def test_speech_is_not_steady_however_quiet_noisy_or_brief(path):
    speech = read_at(path, 16_000)
    hiss, loudest = noise(1, 30), np.abs(speech).argmax()
    word = speech[max(loudest - 4000, 0) : loudest + 4000]
    in_a_quiet_room = hiss / 500
    in_a_quiet_room[: len(word)] += word
    for clip in (speech / 1e5, speech + hiss[: len(speech)] * speech.std() / hiss.std(), word, in_a_quiet_room):
        assert not is_steady(clip)
        assert is_voiced(clip)


@pytest.mark.parametrize("samples", [480_000, 480_001, 960_000, 1_500_007])
def test_windows_hold_every_sample_once_and_meet_at_pauses(samples):
    clip = np.resize(demo_speech(16_000), samples)
    windows = list(windows_of(clip))
    assert np.array_equal(np.concatenate(windows), clip)
    assert all(32_000 <= len(window) <= 480_000 and np.shares_memory(window, clip) for window in windows)
    assert (len(windows) == 1) == (samples == 480_000)
    for piece in (*windows[:-1], halves_of(windows[0])[0]):
        assert piece[-1600:].std() < clip.std() / 10
