from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from prebake.features.loaded import LoadedFeature
from prebake.features.quality.dnsmos import RATE, window_starts
from prebake.features.speech_quality import SpeechQuality
from prebake.media.payload import Payload
from support.recordings import join, librispeech, ljspeech, with_noise
from support.speech import demo_speech

THEIR_NAMES = {"dnsmos": "ovrl_mos", "dnsmos_signal": "sig_mos", "dnsmos_background": "bak_mos"}


@pytest.fixture(scope="module")
def loaded():
    return LoadedFeature(SpeechQuality(kind="speech_quality"), None, "cuda")


@pytest.fixture
def measure(loaded, tmp_path):
    def measure(samples, rate):
        soundfile.write(tmp_path / "clip.wav", samples, rate, "FLOAT")
        [row] = loaded.encode([loaded.prepare(Payload((tmp_path / "clip.wav").read_bytes()))])
        return {name: cell[0].as_py() for name, cell in row.items()}

    return measure


@pytest.fixture
def speechmos(monkeypatch):
    """Its second model, whose score we do not keep, hears nothing: librosa takes long to compile."""
    from speechmos import dnsmos

    monkeypatch.setattr(dnsmos.DNSMOS, "audio_melspec", lambda self, audio: np.zeros((900, 120)))
    monkeypatch.setattr(dnsmos, "dnsmos", None)
    return dnsmos


def assert_same(ours, theirs, within):
    expected = {name: pytest.approx(theirs[other], abs=within) for name, other in THEIR_NAMES.items()}
    assert {name: ours[name] for name in THEIR_NAMES} == expected


def test_rows_shared_between_windows_and_repeats_change_no_score(measure, speechmos):
    clip = demo_speech(RATE)[RATE:][:22_400]  # 8 repeats, in 2 windows
    assert_same(measure(clip, RATE), speechmos.run(clip, RATE), 1e-5)


@pytest.mark.parametrize("length", [1, 70_000, 144_159, 144_160, 175_999, 176_000, 20 * RATE, 140 * RATE])
def test_the_windows_are_those_of_speechmos(speechmos, length):
    firsts = []
    model = speechmos.DNSMOS.__new__(speechmos.DNSMOS)
    model.p808_onnx_sess = SimpleNamespace(run=lambda *_: np.ones((1, 1, 1)))
    model.onnx_sess = SimpleNamespace(run=lambda _, given: firsts.append(given["input_1"][0, 0]) or np.ones((1, 1, 3)))
    model(np.arange(length) / 2**22, RATE, False)
    assert [start % length / 2**22 for start in window_starts(length)] == firsts


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rate", "seconds", "snr", "gain"),
    [(16_000, 4.8131, 60, 1), (22_050, 2.6507, 0, 1), (8000, 11, 10, 1), (48_000, 5.02, 60, 4), (44_100, 35, 20, 1)],
)
def test_real_clips_score_as_speechmos_scores_their_files(
    measure, speechmos, shared_data, tmp_path, rate, seconds, snr, gain
):
    speech, _ = join(ljspeech(shared_data)[:1] + librispeech(shared_data)[:4], rate, pause=0.2)
    ours = measure(gain * with_noise(speech[: round(seconds * rate)], snr), rate)
    assert_same(ours, speechmos.run(str(tmp_path / "clip.wav"), RATE), 0.02)
    assert (ours["clipped"] > 0.001) == (gain > 1)


def test_levels_are_measured_at_the_clips_own_rate(measure):
    """Nothing of a 12 kHz tone is left at the model's rate."""
    ours = measure(np.tile([0, 1, 0, -1.5], 4800), 48_000)
    assert ours["clipped"] == 0.5
    assert 0 < ours["loudness"] < 4


@pytest.mark.parametrize("length", [1, 9600])
def test_silence_has_numbers(measure, length):
    ours = measure(np.zeros(length), 48_000)
    assert (ours["loudness"], ours["clipped"]) == (-70, 0)
    assert 0.5 < ours["dnsmos"] < 2.5


def test_it_says_that_it_runs_on_the_cpu(loaded):
    assert loaded.device == "cpu"
