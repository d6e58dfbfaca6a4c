"""examples/voice: a package of one function, and all that it gets for free."""

import shutil
import sys

import numpy as np
import pytest
import soundfile

from prebake.features import kinds
from support.example import EXAMPLE, install_example, use_example_recipe
from support.project import invoke, write_clip
from support.reports import embedded, page_of
from support.speech import DEMO_CLIPS, read_at


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return install_example(tmp_path_factory.mktemp("site"))


@pytest.fixture
def put_on_path(monkeypatch):
    kinds._entry_points.cache_clear()
    yield monkeypatch.syspath_prepend
    kinds._entry_points.cache_clear()
    for name in ("prebake_voice", "webrtcvad"):
        sys.modules.pop(name, None)


def test_it_is_under_forty_lines():
    assert len((EXAMPLE / "prebake_voice.py").read_text().splitlines()) < 40


def test_its_recipe_gets_shards_a_cache_a_report_and_verify(project, site, put_on_path):
    put_on_path(site)
    summary = use_example_recipe(project).run("--shards=3")
    assert summary["rows"] == summary["computed"] == len(DEMO_CLIPS)
    assert len(list(project.workspace.glob("runs/voice/*/shards/*.done.json"))) == 3
    assert all(row["voiced_share"] > 0.5 for row in project.rows().values())
    assert "The share of the clip that holds speech" in (project.latest / "README.md").read_text()
    assert "voice_activity" in page_of(summary)
    assert embedded(page_of(summary), "audio/[a-z0-9]+")
    assert "100% of" in invoke("verify", project.latest, "--recipe", project.recipe).stdout

    assert project.run()["computed"] == 0
    assert project.configure(features=[{"kind": "voice_activity", "strictness": 0}]).run()["computed"] == 12


def test_it_finds_the_speech_and_rejects_what_is_too_short(project, site, put_on_path):
    put_on_path(site)
    write_clip(project.clips / "blip.wav", 0, seconds=0.01)
    soundfile.write(project.clips / "late.wav", np.r_[np.zeros(44_100), read_at(DEMO_CLIPS[0], 44_100)], 44_100)
    project.configure(features=[{"kind": "voice_activity"}], max_rejected=1).run()
    voiced = np.array(project.rows()["clips/late.wav"]["voiced"])
    assert voiced[:49].mean() == 0 < 0.7 < voiced[50:].mean()
    assert project.rejects() == {"clips/blip.wav": "too_short"}


def test_a_retry_goes_on_from_what_was_committed(project, site, put_on_path, monkeypatch):
    put_on_path(site)
    import webrtcvad

    detector, calls = webrtcvad.Vad, []

    def fails_once(strictness):
        calls.append(strictness)
        if len(calls) == 6:
            raise OSError(5, "Input/output error")
        return detector(strictness)

    monkeypatch.setattr(webrtcvad, "Vad", fails_once)
    run = project.stage("download", use_example_recipe(project).recipe)["run"]
    assert invoke("precompute", run).exit_code == 75
    assert project.stage("precompute", run)["computed"] == len(DEMO_CLIPS) - 5


def test_only_precompute_needs_its_library(project, site, put_on_path, tmp_path):
    put_on_path(shutil.copytree(site, tmp_path / "bare", ignore=shutil.ignore_patterns("*webrtcvad*")))
    run = project.stage("download", use_example_recipe(project).recipe)["run"]
    refusal = invoke("precompute", run)
    assert refusal.exit_code == 65
    assert "needs webrtcvad, which this Python lacks. Either install the kind's package" in refusal.stderr
