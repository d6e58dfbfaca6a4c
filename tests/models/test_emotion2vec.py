"""`teacher_states` against FunASR's AutoModel, on its real emotion2vec class with seeded weights."""

import os
import socket
import sys

import numpy as np
import pytest
import torch
import yaml
from numpy.testing import assert_allclose

from prebake.doctor.seeded.emotion2vec import BASE, LABELS
from prebake.media.envelope import envelope
from support.airflow import run_dag
from support.emotion2vec import load_with_funasr, run_funasr, save_emotion2vec
from support.lanes import use_two_lanes
from support.project import invoke, write_clip
from support.teachers import (
    assert_ravdess_layout,
    assert_same_frames,
    copy_unlike_clips,
    library_input,
    read_arrays,
    refusal,
    teach,
    use_ravdess_recipe,
    worst_cosine,
    write_mixed_clips,
)

pytestmark = pytest.mark.models


@pytest.fixture(scope="module")
def base_sized(tmp_path_factory):
    return save_emotion2vec(tmp_path_factory.mktemp("models") / "base", BASE)


@pytest.fixture(scope="module")
def expected(base_sized, shared_data):
    library = load_with_funasr(base_sized)
    clips = (shared_data / "speech" / "ravdess").rglob("*.wav")
    return {path: run_funasr(library, library_input(path)) for path in clips}


@pytest.fixture
def folder(project):
    write_clip(project.clips / "a.wav", seed=1, seconds=1)
    return save_emotion2vec(project.root / "teacher")


def assert_is_funasr_s(row, path, result):
    assert_same_frames(row["states"], result["feats"])
    probs = row["probs"].astype(np.float32)
    assert probs.shape == (len(result["feats"]), len(result["labels"]))
    assert_allclose(probs.sum(axis=1), 1, atol=2e-3)
    # The head is linear, so the library's scores for the clip are the frames' geometric mean.
    assert_allclose(torch.tensor(probs).log().mean(0).softmax(0), result["scores"], atol=2e-3)
    inten = np.sqrt(probs.max(axis=1)) * envelope(library_input(path), len(probs), 320)
    assert_allclose(row["inten"], inten[:, None], atol=1e-3)


def edit_weights(folder, edit):
    torch.save(edit(torch.load(folder / "model.pt")["model"]), folder / "model.pt")


def test_ravdess_through_the_dag_gives_the_library_s_outputs(project, shared_data, base_sized, expected):
    use_ravdess_recipe(project, shared_data / "speech" / "ravdess", model=base_sized)
    summary = run_dag(project, worker_python=sys.executable)
    assert (summary["rows"], summary["rejected"], summary["skipped"]) == (38, 0, 0)
    rows = read_arrays(project)
    assert_ravdess_layout(rows, expected)
    for path, result in expected.items():
        assert_is_funasr_s(rows[path.name], path, result)
        assert worst_cosine(result["feats"][1:], result["feats"][:-1]) < 0.9  # so the comparison can fail
    assert len({label for row in rows.values() for label in row["probs"].argmax(axis=1)}) > 2
    assert ", ".join(LABELS[:-1]) + ", &lt;unk&gt;" in (project.latest / "README.md").read_text()


def test_a_batch_of_ravdess_clips_gives_them_too(project, base_sized, expected):
    clips = copy_unlike_clips(expected, project)
    rows = teach(project, model=base_sized, batch_seconds=60)
    for path in clips:
        assert_is_funasr_s(rows[path.name], path, expected[path])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("front_end", ["layer_norm", "default"])  # FunASR's word for group norm
def test_batch_mates_of_any_length_leave_no_trace(project, front_end, device):
    library = load_with_funasr(save_emotion2vec(project.root / "teacher", front_end=front_end))
    clips = write_mixed_clips(project)
    rows = teach(project.configure(device=device), batch_seconds=60, min_seconds=0)
    for path in clips:
        assert_is_funasr_s(rows[path.name], path, run_funasr(library, library_input(path)))


@pytest.mark.parametrize("batch_seconds", [0, 4])
@pytest.mark.parametrize("front_end", ["layer_norm", "default"])
def test_the_self_check_passes(project, front_end, batch_seconds):
    folder = save_emotion2vec(project.root / "teacher", front_end=front_end)
    write_clip(project.clips / "a.wav", seed=1, seconds=1)
    project.configure(features=[{"kind": "teacher_states", "model": folder, "batch_seconds": batch_seconds}])
    result = invoke("run", project.recipe)
    assert result.exit_code == 0
    assert "self-check" not in result.stderr


def test_bfloat16_gives_nearly_the_same_states(project, folder):
    exact, rounded = (teach(project, precision=precision)["a.wav"]["states"] for precision in ("float32", "bfloat16"))
    assert 0.99 < worst_cosine(rounded, exact) < 0.999999


@pytest.mark.parametrize(("layer", "batch_seconds"), [(1, 4), (2, 0), (3, 4)])
def test_a_layer_counts_the_blocks_of_both_stacks(project, monkeypatch, layer, batch_seconds):
    library = load_with_funasr(save_emotion2vec(project.root / "teacher"))
    blocks = [*library.model.modality_encoders["AUDIO"].context_encoder.blocks, *library.model.blocks]
    outputs = []
    blocks[layer - 1].register_forward_hook(lambda block, inputs, output: outputs.append(output[0][0, 10:]))
    clips = write_mixed_clips(project)
    use_two_lanes(monkeypatch)
    rows = teach(project, layer=layer, batch_seconds=batch_seconds, min_seconds=0)
    for path in clips:
        run_funasr(library, library_input(path))
        assert_same_frames(rows[path.name]["states"], outputs.pop())


def test_unused_labels_are_dropped_before_the_softmax(project):
    labels = ["生气/angry", "unuse_0", "unuse_1", "开心/happy", "unuse_2", "<unk>"]
    library = load_with_funasr(save_emotion2vec(project.root / "teacher", labels=labels))
    path = write_clip(project.clips / "a.wav", seed=1, seconds=1)
    assert_is_funasr_s(teach(project)["a.wav"], path, run_funasr(library, library_input(path)))
    assert "| Labels | 生气/angry, 开心/happy, &lt;unk&gt; |" in (project.latest / "README.md").read_text()


def test_a_pretrained_model_with_no_head_gives_states_alone(project):
    folder = save_emotion2vec(project.root / "teacher", labels=[])
    path = write_clip(project.clips / "a.wav", seed=1, seconds=1)
    result = run_funasr(load_with_funasr(folder), library_input(path))
    (folder / "model.pt").rename(folder / "emotion2vec_base.pt")
    row = teach(project)["a.wav"]
    assert_same_frames(row["states"], result["feats"])
    assert not {"probs", "inten"} & set(row)


LAYOUTS = {
    "bare": lambda weights: {key.removeprefix("d2v_model."): value for key, value in weights.items()},
    "distributed": lambda weights: {"state_dict": {f"module.{key}": value for key, value in weights.items()}},
    "pretraining": lambda weights: {
        "model": weights | {"_ema": {}, "d2v_model.modality_encoders.AUDIO.decoder.proj.bias": torch.ones(3)}
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_checkpoint_layouts_give_the_same_states(project, folder, layout):
    before = teach(project)["a.wav"]["states"]
    edit_weights(folder, LAYOUTS[layout])
    assert project.run()["computed"] == 1
    assert np.array_equal(read_arrays(project)["a.wav"]["states"], before)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda weights: {f"teacher.{key}": value for key, value in weights.items()}, "missing, such as blocks.0"),
        (lambda weights: {key: weights[key] for key in list(weights)[:-1]}, "1 missing, such as proj.bias"),
        (lambda weights: weights | {"blocks.2.norm1.bias": torch.ones(48)}, "1 unexpected, such as blocks.2"),
        (lambda weights: weights | {"d2v_model.proj.bias": torch.ones(8)}, "1 of another shape, such as proj.bias"),
        (lambda weights: list(weights.values()), "model.pt are damaged"),
    ],
)
def test_a_checkpoint_whose_keys_do_not_match_is_an_error(project, folder, edit, message):
    edit_weights(folder, edit)
    assert message in refusal(project)
    assert not project.latest.exists()


def test_a_head_without_its_labels_is_an_error(project, folder):
    (folder / "tokens.txt").unlink()
    assert "do not fit the model's config: 2 unexpected, such as proj.bias" in refusal(project)


@pytest.mark.parametrize("kept", [0, 3, 5_000, -100])
def test_a_checkpoint_that_is_cut_off_is_an_error(project, folder, kept):
    (folder / "model.pt").write_bytes((folder / "model.pt").read_bytes()[:kept])
    assert "model.pt are damaged" in refusal(project)


def test_a_config_that_lacks_a_key_is_an_error(project, folder):
    (folder / "config.yaml").write_text((folder / "config.yaml").read_text().replace("conv_pos_depth", "depth"))
    assert "config.yaml is damaged" in refusal(project)


def test_code_in_the_config_is_not_run(project, folder):
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config["model_conf"]["modalities"]["audio"]["feature_encoder_spec"] += f" * len([open('{folder}/ran', 'w')])"
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    assert "feature_encoder_spec is not a list of sizes" in refusal(project)
    assert not (folder / "ran").exists()


def test_code_in_the_checkpoint_is_not_run(project, folder):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(folder / "ran"),)

    edit_weights(folder, lambda weights: {"model": weights, "cfg": MakesAFolder()})
    assert "hold objects that only running their code would restore" in refusal(project)
    assert not (folder / "ran").exists()


def test_loading_uses_no_network_and_none_of_the_folder_s_scripts(project, folder, monkeypatch):
    (folder / "model.py").write_text(f"open('{folder}/ran', 'w')")
    (folder / "config.yaml").write_text(f"trust_remote_code: true\n{(folder / 'config.yaml').read_text()}")
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address) or [])
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: attempts.append(address))
    assert list(teach(project)) == ["a.wav"]
    assert not attempts
    assert not (folder / "ran").exists()
