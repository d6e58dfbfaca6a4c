"""A package written for d802a42, whose kind is called `transcript` and has options called `input` and `precision`."""

import json
import sys

import pytest
import yaml

from prebake.features import Spec, kinds
from prebake.features.transcript import Transcript
from support.stored import FIXTURES, succeeds, unpack_every_kind

FINGERPRINT = "a7387a2075a43896cfbb9b661cdab14d66439618527bb981c94a3b20d13b050e"  # as d802a42 gave it


@pytest.fixture
def own(tmp_path, monkeypatch):
    """The project that d802a42 ran with the package, which is installed for this test alone."""
    project = unpack_every_kind(tmp_path / "project", monkeypatch)["own"]
    project.settings = yaml.safe_load(project.recipe.read_text())
    monkeypatch.syspath_prepend(FIXTURES / "own_transcript")
    kinds._entry_points.cache_clear()
    yield project
    kinds._entry_points.cache_clear()


def with_options(project, **options):
    return project.configure(features=[project.settings["features"][0] | options])


def heard(project):
    return {row["heard"] for row in project.rows().values()}


def test_it_keeps_its_fingerprint_its_cache_and_its_release(own):
    summary = with_options(own, threads=1).run()
    assert (summary["rows"], summary["rejected"], summary["computed"], summary["changed"]) == (3, 1, 0, False)
    assert "on a sample of 3 rows" in succeeds("verify", own.latest, "--recipe", own.recipe)


def test_with_no_cache_it_gives_the_same_release(own, monkeypatch, tmp_path):
    monkeypatch.setenv("PREBAKE_WORKSPACE", str(tmp_path / "empty"))
    summary = own.run()
    assert (summary["computed"] >= 3, summary["changed"]) == (True, False)
    assert [folder.name for folder in tmp_path.glob("empty/cache/*")] == [FINGERPRINT]


def test_its_options_keep_their_meaning(own):
    assert heard(own) == {"peak 0.8"}
    with_options(own, input="first_half").run()
    assert heard(own) == {"peak 0.4"}
    with_options(own, precision=0).run()
    assert heard(own) == {"peak 0"}
    [record] = json.loads((own.latest / "release.json").read_text())["features"]
    assert (record["facts"]["input"], record["facts"]["precision"]) == ("first_half", 0)
    assert own.rejects()["speech/train/short.wav"] == "too_short"


def test_the_built_in_of_its_name_waits_until_it_is_uninstalled(own, monkeypatch):
    assert len(kinds._entry_points(kinds.FEATURES)["transcript"]) == 2
    assert own.run()["computed"] == 0
    monkeypatch.setattr(sys, "path", sys.path[1:])
    kinds._entry_points.cache_clear()
    assert "unknown key 'input'" in own.refusal()


def test_not_even_a_twin_of_the_built_in_would_share_its_cache():
    class Twin(Transcript):
        pass

    spec = Spec(Transcript.columns, settings={})
    assert Twin(kind="transcript").fingerprint(spec, {}) != Transcript(kind="transcript").fingerprint(spec, {})
