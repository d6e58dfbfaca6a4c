"""`prebake doctor` on NeMo's and FunASR's models, small, under the stand-in for CUDA."""

from dataclasses import replace

import pytest

from prebake.doctor import subjects
from prebake.doctor.samples import Speech
from support.cuda import stand_in_for_cuda
from support.emotion2vec import SMALL
from support.project import invoke

pytestmark = pytest.mark.models


@pytest.mark.parametrize(("library", "settings"), [("nemo", {"base_channels": 4}), ("funasr", {"sizes": SMALL})])
def test_it_tries_each_precision_and_a_back_off(monkeypatch, library, settings):
    few = Speech(longest=2, small=1, checked=2, batch=2, most=3)
    chosen = [replace(each, settings=settings, corpus=few) for each in subjects.ON_A_GPU if each.library == library]
    monkeypatch.setattr(subjects, "ON_A_GPU", chosen)
    with stand_in_for_cuda(monkeypatch):
        result = invoke("doctor")
    assert result.exit_code == 0, result.output
    assert all(words in result.stdout for words in ("tf32", "bfloat16", "went on in smaller batches"))
