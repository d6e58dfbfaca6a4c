"""NeMo's and FunASR's models under the stand-in for CUDA, as tests/features/test_on_cuda.py has the others."""

import pytest

from prebake.doctor.seeded.nano import save_nano_codec
from prebake.features.codec_tokens import CodecTokens
from prebake.features.teacher_states import TeacherStates
from support.cuda import assert_few_copies
from support.emotion2vec import save_emotion2vec

pytestmark = pytest.mark.models


def test_nano_codec(tmp_path, monkeypatch):
    model = save_nano_codec(tmp_path / "codec.nemo", base_channels=4)
    assert_few_copies(monkeypatch, CodecTokens(kind="codec_tokens", model=str(model)), 3, 3)


@pytest.mark.parametrize("options", [{}, {"pool": "mean", "precision": "bfloat16"}])
def test_emotion2vec(tmp_path, monkeypatch, options):
    model = save_emotion2vec(tmp_path / "teacher")
    assert_few_copies(monkeypatch, TeacherStates(kind="teacher_states", model=str(model), **options), 6, 7)
