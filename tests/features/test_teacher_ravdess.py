"""The RAVDESS recipe, on real clips and wav2vec2's real weights."""

import pytest

from support.airflow import run_dag
from support.teachers import (
    assert_ravdess_layout,
    assert_same_frames,
    copy_unlike_clips,
    library_input,
    read_arrays,
    run_transformers,
    teach,
    use_ravdess_recipe,
)

pytestmark = pytest.mark.slow

MODEL = "facebook/wav2vec2-base-960h"


@pytest.fixture(scope="module")
def expected(shared_data):
    """The library's states for each clip alone."""
    from transformers import Wav2Vec2Model

    model = Wav2Vec2Model.from_pretrained(MODEL)
    clips = (shared_data / "speech" / "ravdess").rglob("*.wav")
    return {path: run_transformers(model, library_input(path)).last_hidden_state[0] for path in clips}


def test_the_dag_gives_the_library_s_states(project, shared_data, expected):
    summary = run_dag(use_ravdess_recipe(project, shared_data / "speech" / "ravdess", model=MODEL))
    assert (summary["rows"], summary["rejected"], summary["skipped"]) == (38, 0, 0)
    rows = read_arrays(project)
    assert_ravdess_layout(rows, expected)
    for path, states in expected.items():
        assert_same_frames(rows[path.name]["states"], states)


def test_a_batch_of_mixed_lengths_gives_them_too(project, expected):
    clips = copy_unlike_clips(expected, project)
    rows = teach(project, model=MODEL, batch_seconds=60)
    for path in clips:
        assert_same_frames(rows[path.name]["states"], expected[path])
