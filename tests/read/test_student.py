"""The example trains a student from a real `teacher_states` release."""

import runpy
import sys

import pytest

from support.project import ROOT, write_clip
from support.teachers import save_speech_model, teach


@pytest.mark.parametrize("teacher", ["Wav2Vec2ForSequenceClassification", "Wav2Vec2Model"])
def test_the_students_loss_falls(project, teacher, monkeypatch, capsys):
    save_speech_model(project.root / "teacher", teacher)
    for number in range(8):
        write_clip(project.clips / f"{number}.wav", number, seconds=0.6 + number / 10)
    teach(project)

    monkeypatch.setattr(sys, "argv", ["train_student.py", str(project.root / "out"), "--epochs", "30"])
    capsys.readouterr()
    runpy.run_path(str(ROOT / "examples" / "train_student.py"), run_name="__main__")
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert len(losses) == 30
    assert losses[-1] < losses[0] / 2
