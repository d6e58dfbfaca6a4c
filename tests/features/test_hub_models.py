"""A Hub model stays at its commit until the user moves it, and the Hub's errors say what to do."""

import math
import shutil
import time
from pathlib import Path

import pytest

import prebake.hub
from prebake.features.models import transformers_files
from prebake.store.release import read_release
from prebake.store.run import Run
from prebake_stand_in import Loudness
from support.project import invoke

MODEL = "someone/codec"


@pytest.fixture
def baked(project, hub):
    hub.seed(MODEL, {"weights.bin": b"first"}, kind="model")
    project.add_clips(3)
    project.configure(features=[{"kind": "loudness", "model": MODEL}])
    assert project.run()["computed"] == 3
    return project


def pinned(project):
    return read_release(project.latest).features[0].revision


def test_a_push_upstream_changes_nothing_until_the_user_moves_the_pin(baked, hub):
    first = pinned(baked)
    second = hub.seed(MODEL, {"weights.bin": b"second"}, kind="model")
    summary = baked.run()
    assert (summary["computed"], summary["changed"], pinned(baked)) == (0, False, first)
    assert baked.run("--update-models")["computed"] == 3
    assert pinned(baked) == second
    assert baked.run()["changed"] is False


def test_a_preview_moves_no_pin(baked, hub):
    hub.seed(MODEL, {"weights.bin": b"second"}, kind="model")
    assert baked.run("--limit", 1, "--update-models")["computed"] == 1
    assert baked.run()["changed"] is False


def test_the_pin_outlives_the_workspace(baked, hub):
    first = pinned(baked)
    hub.seed(MODEL, {"weights.bin": b"second"}, kind="model")
    shutil.rmtree(baked.workspace)
    assert baked.run()["changed"] is False
    assert pinned(baked) == first


def test_a_pinned_model_needs_no_network(baked, hub):
    hub.requests.clear()
    baked.add_clips(1, start=3)
    assert baked.run()["computed"] == 1
    assert hub.requests == []


def test_a_revision_is_followed_once(baked, hub):
    tagged = hub.seed(MODEL, {"weights.bin": b"tagged"}, kind="model", branch="v2")
    baked.configure(features=[{"kind": "loudness", "model": MODEL, "revision": "v2"}]).run()
    hub.seed(MODEL, {"weights.bin": b"moved"}, kind="model", branch="v2")
    assert (baked.run()["changed"], pinned(baked)) == (False, tagged)


@pytest.mark.parametrize("how", [429, 503, "cut", "cut_body"])
@pytest.mark.parametrize("on", ["GET /api/models", "HEAD .*weights", "xet-read-token", "GET /xet/blocks"])
def test_a_passing_failure_is_retried(project, hub, how, on):
    hub.seed(MODEL, {"weights.bin": b"some weights"}, kind="model")
    hub.fail(how, on=on, times=2)
    project.add_clips(1)
    project.configure(features=[{"kind": "loudness", "model": MODEL}]).run()
    assert hub.faults[0].times < 2
    assert [path.read_bytes() for path in project.workspace.glob("models/*/*/weights.bin")] == [b"some weights"]


def test_a_hub_that_never_answers_is_a_transient_error(project, hub, monkeypatch):
    monkeypatch.setitem(prebake.hub.TIMEOUTS, "read", 0.02)
    hub.fail(lambda: time.sleep(0.5), times=math.inf)
    project.add_clips(1)
    result = invoke("run", project.configure(features=[{"kind": "loudness", "model": MODEL}]).recipe)
    assert result.exit_code == 75
    assert f"Error: Cannot reach the Hub for the model {MODEL} (ReadTimeout)" in result.stderr


@pytest.mark.parametrize(
    ("feature", "token", "words"),
    [
        ({"model": "someone/typo"}, "", "does not have the model someone/typo"),
        ({"model": "not a hub id"}, "", "not a Hub id"),
        ({"model": "someone/private"}, "", "set HF_TOKEN"),
        ({"model": "someone/gated"}, "hf_Stranger0123456789", "Accept its terms"),
        ({"model": "someone/gated", "revision": "v9"}, "", "Correct `revision:`"),
        ({"model": "someone/private"}, "hf_Expired", "does not accept the token"),
        ({"model": "someone/private"}, "hf_Pasted “badly”", "Copy it to HF_TOKEN again"),
    ],
)
def test_a_refusal_names_the_next_step_and_never_the_token(project, hub, monkeypatch, feature, token, words):
    hub.seed("someone/private", {"weights.bin": b"1"}, kind="model", private=True)
    hub.seed("someone/gated", {"weights.bin": b"1"}, kind="model", gated=True)
    monkeypatch.setenv("HF_TOKEN", token)
    project.add_clips(1)
    message = project.configure(features=[{"kind": "loudness", **feature}]).refusal()
    assert words in message
    assert "hf_" not in message


def test_a_push_that_changes_only_the_readme_computes_nothing(project, hub, monkeypatch):
    monkeypatch.setattr(Loudness, "model_files", lambda _, names: transformers_files(names))
    hub.seed(MODEL, {"config.json": "{}", "model.safetensors": b"weights", "README.md": "Old"}, kind="model")
    project.add_clips(3)
    project.configure(features=[{"kind": "loudness", "model": MODEL}]).run()
    newest = hub.seed(MODEL, {"README.md": "New"}, kind="model")
    summary = project.run("--update-models")
    assert (summary["computed"], summary["changed"]) == (0, False)
    assert Run(Path(summary["run"])).plan.pins == {f"{MODEL}@main": newest}
    assert hub.seen("GET .*README") == []
