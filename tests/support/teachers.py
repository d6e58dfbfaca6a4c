"""Seeded teachers, what their libraries give for one clip, and the RAVDESS recipe."""

import numpy as np
import pyarrow.parquet as pq
import soundfile
import soxr
import torch
import yaml

from support.project import ROOT, write_clip

EMOTIONS = ["angry", "happy", "neutral", "sad"]
# One frame, and then both sides of a frame's boundary.
MIXED_SAMPLES = [400, 8_079, 8_080, 8_081, 20_000, 41_003]
SMALL = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "intermediate_size": 64}
SMALL |= {"conv_dim": [16] * 7, "num_conv_pos_embedding_groups": 4, "initializer_range": 0.1, "spread": 0.2}


def save_speech_model(folder, name="Wav2Vec2Model", **settings):
    """A small model of one of transformers' own classes."""
    from prebake.doctor.seeded.speech import save_wav2vec2

    return save_wav2vec2(folder, name, **SMALL | settings)


def library_input(path, max_seconds=12, resample=lambda samples, rate: soxr.resample(samples, rate, 16_000)):
    """A clip as a script would hand it to the library: mono, 16 kHz, cut, and divided by its peak."""
    channels, rate = soundfile.read(path, dtype="float32", always_2d=True)
    samples = channels.mean(axis=1) if rate == 16_000 else resample(channels.mean(axis=1), rate)
    samples = samples[: round(max_seconds * 16_000)]
    return samples / max(np.abs(samples).max(), 1e-4)


def run_transformers(model, samples, standardises=True):
    from transformers import Wav2Vec2FeatureExtractor

    inputs = Wav2Vec2FeatureExtractor(do_normalize=standardises)(samples, sampling_rate=16_000, return_tensors="pt")
    with torch.inference_mode():
        return model(inputs.input_values, output_hidden_states=True)


def write_mixed_clips(project):
    return [write_clip(project.clips / f"{length}.wav", length, length / 16_000) for length in MIXED_SAMPLES]


def teach(project, **options):
    """Run one teacher, by default the folder `teacher`, and return the rows."""
    project.configure(features=[{"kind": "teacher_states", "model": "teacher", **options}]).run()
    return read_arrays(project)


def refusal(project, **options):
    return project.configure(features=[{"kind": "teacher_states", "model": "teacher", **options}]).refusal()


def read_arrays(project):
    """Rows by file name, with their split, and with each column of frames as a [T, D] array of its stored type."""
    rows = {}
    for part in project.latest.glob("data/*.parquet"):
        table = pq.read_table(part)
        for position in range(len(table)):
            row = {name: _value(table[name][position]) for name in table.column_names}
            rows[row["id"].rpartition("/")[2]] = row | {"split": part.name.partition("-")[0]}
    return rows


def _value(scalar):
    if width := getattr(getattr(scalar.type, "value_type", None), "list_size", None):
        return scalar.values.flatten().to_numpy().reshape(-1, width)
    return scalar.as_py()


def worst_cosine(stored, expected):
    stored, expected = np.asarray(stored, np.float64), np.asarray(expected, np.float64)
    assert stored.shape == expected.shape
    return ((stored * expected).sum(1) / np.linalg.norm(stored, axis=1) / np.linalg.norm(expected, axis=1)).min()


def assert_same_frames(stored, expected):
    """Equal but for rounding to float16, which is far stricter than a cosine of 0.999."""
    assert stored.dtype == np.float16
    assert worst_cosine(stored, expected) >= 0.999
    np.testing.assert_allclose(stored.astype(np.float32), expected, rtol=1e-3, atol=1e-3)


def use_ravdess_recipe(project, folder, **feature):
    """The shipped recipe, with another path and model."""
    recipe = yaml.safe_load((ROOT / "recipes" / "ravdess-teacher.yaml").read_text())
    recipe["sources"][0]["path"] = folder
    recipe["features"][0] |= feature
    project.latest = project.root / recipe["publish"][0]["path"] / "latest"
    return project.configure(**recipe)


def assert_ravdess_layout(rows, clips):
    assert sorted(rows) == sorted(path.name for path in clips)
    assert sum(soundfile.info(path).channels == 2 for path in clips) == 3
    for name, row in rows.items():
        _, channel, emotion, *_, actor = name.removesuffix(".wav").split("-")
        assert (row["channel"], row["emotion"], row["actor"]) == (channel, emotion, actor)
        assert row["split"] == ("train" if int(actor) <= 18 else "test")
    assert {row["channel"] for row in rows.values()} == {"01", "02"}


def copy_unlike_clips(clips, project):
    """The shortest, the longest and the stereo ones: the batch in which padding does the most harm."""
    by_length = sorted(clips, key=lambda path: soundfile.info(path).duration)
    chosen = {by_length[0], by_length[-1], *(path for path in clips if soundfile.info(path).channels == 2)}
    project.clips.mkdir()
    for path in chosen:
        (project.clips / path.name).write_bytes(path.read_bytes())
    return chosen
