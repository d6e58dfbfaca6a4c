"""`teacher_states` on small seeded models of transformers' own classes."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import torch
from numpy.testing import assert_allclose

from prebake.media.envelope import envelope
from support.project import noise, write_clip
from support.teachers import (
    EMOTIONS,
    assert_same_frames,
    library_input,
    read_arrays,
    run_transformers,
    save_speech_model,
    teach,
    worst_cosine,
    write_mixed_clips,
)

LARGE_STYLE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
HEAD = {"id2label": dict(enumerate(EMOTIONS))}
ENCODERS = {
    **{f"{name}-base": (f"{name}Model", {}) for name in ("Wav2Vec2", "Hubert", "WavLM")},
    **{f"{name}-large": (f"{name}Model", LARGE_STYLE) for name in ("Wav2Vec2", "Hubert", "WavLM")},
    "batch-norm": ("HubertModel", {"conv_pos_batch_norm": True}),
    "ctc": ("Wav2Vec2ForCTC", {}),
    "pretraining": ("Wav2Vec2ForPreTraining", {}),
    "regression": ("Wav2Vec2ForSequenceClassification", {"problem_type": "regression"}),
}


@pytest.fixture
def folder(project):
    write_clip(project.clips / "a.wav", seed=1, seconds=1)
    return project.root / "teacher"


@pytest.mark.parametrize("batch_seconds", [0, 60])
@pytest.mark.parametrize(("name", "settings"), ENCODERS.values(), ids=ENCODERS)
def test_states_are_the_library_s_for_each_clip_alone(project, name, settings, batch_seconds):
    model = save_speech_model(project.root / "teacher", name, **settings)
    clips = write_mixed_clips(project)
    rows = teach(project, batch_seconds=batch_seconds, min_seconds=0)
    for path in clips:
        expected = run_transformers(model.base_model, library_input(path)).last_hidden_state[0]
        assert_same_frames(rows[path.name]["states"], expected)
        assert "probs" not in rows[path.name]
    assert worst_cosine(expected[1:], expected[:-1]) < 0.9  # frames differ, so the comparison can fail


@pytest.mark.parametrize("encoder", ["Wav2Vec2-base", "Hubert-large", "WavLM-large"])
@pytest.mark.parametrize("layer", [0, 1, -2])
def test_a_layer_is_numbered_as_in_hidden_states(project, encoder, layer):
    name, settings = ENCODERS[encoder]
    model = save_speech_model(project.root / "teacher", name, **settings)
    clips = write_mixed_clips(project)
    rows = teach(project, layer=layer, batch_seconds=60, min_seconds=0)
    for path in clips:
        expected = run_transformers(model, library_input(path)).hidden_states[layer][0]
        assert_same_frames(rows[path.name]["states"], expected)


@pytest.mark.parametrize("mixes_layers", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        *(f"{name}ForSequenceClassification" for name in ("Wav2Vec2", "Hubert", "WavLM")),
        "WavLMForAudioFrameClassification",
    ],
)
def test_a_head_gives_probs_and_inten_whatever_the_layer(project, name, mixes_layers):
    model = save_speech_model(project.root / "teacher", name, use_weighted_layer_sum=mixes_layers, **HEAD)
    clips = write_mixed_clips(project)
    rows = teach(project, layer=1, batch_seconds=60, min_seconds=0)
    for path in clips:
        row, samples = rows[path.name], library_input(path)
        output = run_transformers(model, samples)
        assert_same_frames(row["states"], output.hidden_states[1][0])
        assert (row["probs"].dtype, row["inten"].dtype) == (np.float16, np.float16)
        probs = row["probs"].astype(np.float32)
        assert_allclose(probs.sum(axis=1), 1, atol=2e-3)
        if "Frame" in name:
            assert_allclose(probs, output.logits[0].softmax(-1), atol=1e-3)
        else:  # the head is linear, so the library's answer for the clip is the frames' geometric mean
            assert_allclose(torch.tensor(probs).log().mean(0).softmax(0), output.logits[0].softmax(0), atol=1e-3)
        inten = np.sqrt(probs.max(axis=1)) * envelope(samples, len(probs), 320)
        assert_allclose(row["inten"], inten[:, None], atol=1e-3)
    assert np.ptp(probs, axis=0).max() > 0.1
    assert "| Labels | angry, happy, neutral, sad |" in (project.latest / "README.md").read_text()
    assert json.loads((project.latest / "release.json").read_text())["features"][0]["facts"]["labels"] == EMOTIONS


def test_a_steady_tone_and_silence_have_half_the_root_of_their_confidence(project, folder):
    save_speech_model(folder, "HubertForSequenceClassification", **HEAD)
    soundfile.write(project.clips / "tone.wav", 0.3 * np.sin(np.arange(16_000) * np.pi / 16), 16_000, "FLOAT")
    soundfile.write(project.clips / "silence.wav", np.zeros(16_000), 16_000)
    rows = teach(project)
    for row in (rows["tone.wav"], rows["silence.wav"]):
        assert_allclose(row["inten"][:, 0], 0.5 * np.sqrt(row["probs"].max(axis=1)), atol=1e-3)


@pytest.mark.parametrize("saved_by", ["extractor", "processor", "nobody"])
def test_the_input_is_normalised_as_the_model_s_files_say(project, folder, saved_by):
    model = save_speech_model(folder, standardises=False, **LARGE_STYLE)
    settings = folder / "preprocessor_config.json"
    if saved_by == "processor":
        (folder / "processor_config.json").write_text(f'{{"feature_extractor": {settings.read_text()}}}')
    if saved_by != "extractor":
        settings.unlink()
    expected = run_transformers(model, library_input(project.clips / "a.wav"), standardises=saved_by == "nobody")
    assert_same_frames(teach(project)["a.wav"]["states"], expected.last_hidden_state[0])


def test_by_default_under_half_a_second_is_rejected_and_over_twelve_is_cut(project, folder):
    model = save_speech_model(folder, **LARGE_STYLE, standardises=False)
    write_clip(project.clips / "short.wav", 2, seconds=7_999 / 16_000)
    write_clip(project.clips / "half.wav", 3, seconds=0.5, rate=44_100)
    write_clip(project.clips / "twelve.wav", 4, seconds=12)
    loudest_after_the_cut = np.concatenate([noise(5, 12.5, 48_000) / 4, noise(6, 2, 48_000)])
    soundfile.write(project.clips / "long.wav", loudest_after_the_cut, 48_000)
    rows = teach(project.configure(max_rejected=0.5))
    assert project.rejects() == {"clips/short.wav": "too_short"}
    lengths = {name: (len(row["states"]), row["cut_seconds"]) for name, row in rows.items()}
    assert lengths == {"a.wav": (49, 0), "half.wav": (24, 0), "twelve.wav": (599, 0), "long.wav": (599, 2.5)}
    expected = run_transformers(model, library_input(project.clips / "long.wav"), standardises=False)
    assert_same_frames(rows["long.wav"]["states"], expected.last_hidden_state[0])


def test_the_lengths_are_options_and_a_reject_does_not_outlive_them(project, folder):
    save_speech_model(folder)
    write_clip(project.clips / "short.wav", 2, seconds=0.1)
    write_clip(project.clips / "no-frame.wav", 3, seconds=399 / 16_000)
    assert list(teach(project.configure(max_rejected=1), max_seconds=0.75)) == ["a.wav"]
    rows = teach(project, min_seconds=0, max_seconds=0.75)
    lengths = {name: (len(row["states"]), row["cut_seconds"]) for name, row in rows.items()}
    assert lengths == {"a.wav": (37, 0.25), "short.wav": (4, 0)}
    assert project.rejects() == {"clips/no-frame.wav": "too_short"}


def test_a_state_too_large_for_float16_is_a_reject_and_spares_its_batch(project, folder):
    model = save_speech_model(folder, **LARGE_STYLE)
    write_clip(project.clips / "b.wav", seed=2, seconds=0.6)

    def peak(name):
        return run_transformers(model, library_input(project.clips / name)).last_hidden_state.abs().max().item()

    lower, higher = sorted(["a.wav", "b.wav"], key=peak)
    gain = 65_504 / ((peak(lower) + peak(higher)) / 2)
    for parameter in model.encoder.layer_norm.parameters():
        parameter.data *= gain
    model.save_pretrained(folder)
    rows = teach(project.configure(max_rejected=0.5), batch_seconds=60)
    assert project.rejects() == {f"clips/{higher}": "non_finite"}
    assert np.isfinite(rows[lower]["states"]).all()


def test_only_what_shapes_the_output_is_computed_again(project, folder):
    def computed(**options):
        return project.configure(features=[{"kind": "teacher_states", "model": "teacher", **options}]).run()["computed"]

    save_speech_model(folder)
    assert computed() == 1
    (folder / "README.md").write_text("A teacher.")
    assert computed(layer=3, min_seconds=0.5, max_seconds=12, resampler="soxr", batch_seconds=9) == 0
    assert [computed(layer=2), computed(layer=-2), computed(max_seconds=5)] == [1, 0, 1]
    (folder / "preprocessor_config.json").write_text('{"do_normalize": false}')
    assert computed() == 1


def test_a_run_with_nothing_to_compute_imports_no_torch(project, folder):
    save_speech_model(folder)
    teach(project)
    command = [sys.executable, "-X", "importtime", "-m", "prebake", "run", project.recipe]
    imported = {
        line.split()[-1] for line in subprocess.check_output(command, stderr=subprocess.STDOUT, text=True).splitlines()
    }
    assert "prebake.features.teachers.config" in imported
    assert not imported & {"torch", "transformers"}


def test_codec_tokens_and_teacher_states_share_one_row_for_each_clip(project, folder):
    model = save_speech_model(folder)
    write_clip(project.clips / "b.wav", seed=2, seconds=2)
    write_clip(project.clips / "short.wav", seed=3, seconds=0.3)  # enough for the codec alone
    codec = {"kind": "codec_tokens", "model": "kyutai/mimi", "codebooks": 2}
    project.configure(max_rejected=0.5, features=[codec, {"kind": "teacher_states", "model": "teacher"}])
    summary, rows = project.run(), read_arrays(project)
    assert (summary["samples"], summary["rows"], summary["rejected"]) == (3, 2, 1)
    assert {name: len(row["layer_2"]) for name, row in rows.items()} == {"a.wav": 13, "b.wav": 25}
    for name, row in rows.items():
        expected = run_transformers(model, library_input(project.clips / name))
        assert_same_frames(row["states"], expected.last_hidden_state[0])
    assert np.shape(project.load()["train"][0]["states"])[1] == 32


@pytest.mark.gpu
@pytest.mark.parametrize("encoder", ["Wav2Vec2-base", "WavLM-large"])
def test_a_gpu_s_batches_give_the_states_of_the_library_on_a_cpu(project, encoder):
    name, settings = ENCODERS[encoder]
    model = save_speech_model(project.root / "teacher", name, **settings)
    clips = write_mixed_clips(project)
    rows = teach(project.configure(device="cuda"), min_seconds=0)
    for path in clips:
        assert_same_frames(rows[path.name]["states"], run_transformers(model, library_input(path)).last_hidden_state[0])
