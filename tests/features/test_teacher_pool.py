"""`teacher_states` with `pool: mean`."""

import pytest
import torch
from numpy.testing import assert_allclose

from prebake.read import ReleaseDataset
from support.project import invoke
from support.teachers import EMOTIONS, save_speech_model, teach, write_mixed_clips
from support.whisper import save_whisper


@pytest.fixture
def teacher(project):
    write_mixed_clips(project)
    return project.root / "teacher"


@pytest.mark.parametrize(
    ("save", "name", "batch_seconds"),
    [(save_speech_model, "HubertForSequenceClassification", 60), (save_whisper, "WhisperForAudioClassification", 0)],
)
def test_the_mean_is_of_the_clip_s_own_frames(project, teacher, save, name, batch_seconds):
    save(teacher, name, id2label=dict(enumerate(EMOTIONS)))
    framed = teach(project, min_seconds=0)
    for clip, row in teach(project, min_seconds=0, pool="mean", batch_seconds=batch_seconds).items():
        assert "inten" not in row
        for column in ("states", "probs"):
            assert_allclose(row[column], framed[clip][column].mean(axis=0, dtype=float), rtol=2e-3, atol=1e-3)


def test_pooled_states_are_read_exported_verified_and_reported(project, teacher):
    save_speech_model(teacher, "Wav2Vec2ForSequenceClassification", id2label=dict(enumerate(EMOTIONS)))
    stored = teach(project, min_seconds=0, pool="mean")["400.wav"]
    for command in (
        ["export", project.latest, project.root / "shards"],
        ["verify", project.latest, "--recipe", project.recipe],
        ["report", project.recipe],
    ):
        result = invoke(*command)
        assert result.exit_code == 0, result.output
    [read] = (row for row in ReleaseDataset(project.latest) if row["id"] == "clips/400.wav")
    [exported] = (row for row in torch.load(project.root / "shards/train/shard_00000.pt") if row["file"] == "400.wav")
    for row in (read, exported):
        assert (row["states"].dtype, row["states"].shape, row["probs"].shape) == (torch.float16, (32,), (4,))
        assert row["states"].tolist() == stored["states"]
