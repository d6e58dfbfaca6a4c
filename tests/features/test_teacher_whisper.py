"""`teacher_states` with Whisper's encoder."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from support.project import write_clip
from support.speech import DEMO_CLIPS, read_at
from support.teachers import EMOTIONS, assert_same_frames, refusal, teach, worst_cosine
from support.whisper import mels_of, save_whisper

FRAMES = {1: 1, 8_000: 25, 8_001: 26, 480_000: 1500}  # by samples


def library_output(encoder, path, bins=128):
    with torch.inference_mode():
        return encoder(mels_of(read_at(path, 16_000), bins), output_hidden_states=True)


@pytest.mark.parametrize(("layer", "batch_seconds"), [(-1, 0), (-1, 200), (0, 0), (1, 200)])
def test_states_are_the_library_s_for_the_clip_s_own_frames(project, layer, batch_seconds, monkeypatch):
    monkeypatch.setattr("prebake.features.teachers.whisper.CLIPS_AT_ONCE", 3)
    model = save_whisper(project.root / "teacher")
    clips = [write_clip(project.clips / f"{samples}.wav", samples, samples / 16_000) for samples in FRAMES]
    rows = teach(project, layer=layer, batch_seconds=batch_seconds, min_seconds=0, max_seconds=30)
    for path, frames in zip(clips, FRAMES.values(), strict=True):
        expected = library_output(model.model.encoder, path).hidden_states[layer][0, :frames]
        assert_same_frames(rows[path.name]["states"], expected)
    assert worst_cosine(expected[1:], expected[:-1]) < 0.95  # frames differ, so the comparison can fail


def test_a_head_gives_each_frame_s_probs(project):
    head = {"id2label": dict(enumerate(EMOTIONS)), "use_weighted_layer_sum": True, "classifier_proj_size": 4}
    model = save_whisper(project.root / "teacher", "WhisperForAudioClassification", **head)
    clip = write_clip(project.clips / "a.wav", 1, seconds=30)  # the library's mean is over a whole window
    probs = torch.tensor(teach(project, max_seconds=30)["a.wav"]["probs"]).float()
    assert_allclose(probs.log().mean(0).softmax(0), library_output(model, clip).logits[0].softmax(0), atol=1e-3)


def test_more_than_a_window_is_refused(project):
    save_whisper(project.root / "teacher")
    project.add_clips(1)
    assert "`max_seconds: 31` is more than the 30 s" in refusal(project, max_seconds=31)


@pytest.mark.slow
def test_the_published_whisper_tiny_on_speech(project):
    from transformers import WhisperModel

    project.clips.mkdir()
    (clip := project.clips / DEMO_CLIPS[0].name).write_bytes(DEMO_CLIPS[0].read_bytes())
    states = teach(project, model="openai/whisper-tiny")[clip.name]["states"]
    expected = library_output(WhisperModel.from_pretrained("openai/whisper-tiny").encoder, clip, bins=80)
    assert_same_frames(states, expected.last_hidden_state[0, : int(np.ceil(len(read_at(clip, 16_000)) / 320))])
