"""A teacher or an option that cannot give the right states stops the run, and says why."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from support.project import write_clip
from support.teachers import refusal, save_speech_model, teach


@pytest.fixture
def folder(project):
    write_clip(project.clips / "a.wav", seed=1, seconds=1)
    save_speech_model(project.root / "teacher")
    return project.root / "teacher"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": 4}, "has no `layer: 4`. Use 0 to 3"),
        ({"layer": -5}, "has no `layer: -5`"),
        ({"layer": True}, "features[0].layer"),
        ({"min_seconds": 13}, "`min_seconds: 13` is more than `max_seconds: 12`"),
        ({"min_seconds": 0, "max_seconds": 0.01}, "no frame. Raise it"),
        ({"resampler": "sox"}, "'soxr' or 'torchaudio'"),
        ({"model": "clips"}, "has neither a config.yaml"),
    ],
)
def test_a_wrong_option_is_refused(project, folder, options, message):
    assert message in refusal(project, **options)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 4}, "16 missing, such as encoder.layers.3"),
        ({"num_hidden_layers": 2}, "16 unexpected, such as encoder.layers.2"),
        ({"intermediate_size": 65}, "of another shape"),
        ({"architectures": ["Wav2Vec2ForSequenceClassification"]}, "4 missing, such as classifier.bias"),
        ({"model_type": "bert"}, "describes a 'bert' model"),
        ({"add_adapter": True}, "with an adapter"),
        ({"conv_stride": None}, "config.json is damaged"),
        ({"num_attention_heads": 5}, "config.json is damaged"),
        ({"hidden_act": 5}, "config.json is damaged"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(project, folder, changes, message):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    assert message in refusal(project)
    assert not project.latest.exists()


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin", "preprocessor_config.json"])
def test_a_file_that_is_cut_off_is_refused(project, folder, name):
    if name.endswith(".bin"):
        torch.save(load_file(folder / "model.safetensors"), folder / name)
        (folder / "model.safetensors").unlink()
        assert list(teach(project)) == ["a.wav"]
    (folder / name).write_bytes((folder / name).read_bytes()[:-100])
    assert "damaged" in refusal(project)


def test_weights_under_other_names_are_refused(project, folder):
    weights = load_file(folder / "model.safetensors")
    save_file({f"student.{key}": value for key, value in weights.items()}, folder / "model.safetensors")
    assert "do not fit" in refusal(project)


@pytest.mark.parametrize(
    "feature", [{"kind": "teacher_states", "model": "teacher"}, {"kind": "codec_tokens", "model": "kyutai/mimi"}]
)
def test_without_torchaudio_its_resampler_names_an_extra_that_has_it(project, folder, feature):
    message = project.configure(features=[feature | {"resampler": "torchaudio"}]).refusal()
    assert "needs torchaudio" in message
    assert 'pip install ".[torchaudio]"' in message
