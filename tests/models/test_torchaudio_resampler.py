"""`resampler: torchaudio` gives what a script built on `torchaudio.functional.resample` gave."""

import sys

import pytest
import soundfile
import torch
import torchaudio
from transformers import MimiModel

from support.project import noise, write_clip
from support.teachers import (
    assert_same_frames,
    library_input,
    refusal,
    run_transformers,
    save_speech_model,
    teach,
    worst_cosine,
)

pytestmark = pytest.mark.models


def resample(samples, rate, to=16_000):
    return torchaudio.functional.resample(torch.from_numpy(samples), rate, to).numpy()


@pytest.mark.parametrize("rate", [8_000, 22_050, 44_100, 48_000])
def test_teacher_states_are_the_script_s_and_not_soxr_s(project, rate):
    model = save_speech_model(project.root / "teacher")
    path = write_clip(project.clips / "a.wav", seed=1, seconds=3, rate=rate)
    expected = run_transformers(model, library_input(path, 1, resample)).last_hidden_state[0]
    assert worst_cosine(teach(project, max_seconds=1)["a.wav"]["states"], expected) < 0.999
    assert_same_frames(teach(project, max_seconds=1, resampler="torchaudio")["a.wav"]["states"], expected)


def test_codec_tokens_are_the_script_s_and_not_soxr_s(project):
    def tokens(resampler):
        project.configure(features=[{"kind": "codec_tokens", "model": "kyutai/mimi", "resampler": resampler}]).run()
        return [project.rows()["clips/a.wav"][f"layer_{number}"] for number in range(1, 33)]

    samples = noise(seed=1, seconds=1.3, rate=44_100)
    project.clips.mkdir()
    soundfile.write(project.clips / "a.wav", samples, 44_100, "FLOAT")
    with torch.inference_mode():
        audio = torch.from_numpy(resample(samples, 44_100, 24_000))[None, None]
        expected = MimiModel.from_pretrained("kyutai/mimi").encode(audio).audio_codes[0].tolist()
    assert tokens("soxr") != expected
    assert tokens("torchaudio") == expected


def test_a_rate_whose_filter_would_take_gigabytes_is_a_reject(project):
    save_speech_model(project.root / "teacher")
    for rate in (44_100, 44_101):
        write_clip(project.clips / f"{rate}.wav", seed=1, seconds=1, rate=rate)
    teach(project.configure(max_rejected=0.5), resampler="torchaudio")
    assert project.rejects() == {"clips/44101.wav": "odd_rate"}


def test_a_torchaudio_that_does_not_import_is_explained(project, monkeypatch):
    save_speech_model(project.root / "teacher")
    write_clip(project.clips / "a.wav", seed=1, seconds=1, rate=48_000)
    monkeypatch.delattr(torchaudio, "functional")
    monkeypatch.setitem(sys.modules, "torchaudio.functional", None)
    assert "Install the build that matches this torch" in refusal(project, resampler="torchaudio")
