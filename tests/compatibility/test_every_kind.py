"""What d802a42 wrote with each of its kinds holds for every later version: releases, the cache and unfinished runs."""

import json
import shutil

import pytest

from support.as_read import as_exported, as_read
from support.stored import contents, put_in_place, succeeds, unpack_every_kind

ROWS = {"speech": 5, "footage": 4, "scenes": 2}

each_recipe = pytest.mark.parametrize("name", ROWS)


@pytest.fixture
def projects(tmp_path, monkeypatch):
    return unpack_every_kind(tmp_path / "project", monkeypatch)


def seen_then(project):
    return json.loads((project.root / "seen.json").read_text())


def as_it_stopped(project):
    shutil.copytree(project.root / "later", project.root, dirs_exist_ok=True)
    return put_in_place(project, "/tmp/every_kind")


@each_recipe
def test_its_release_is_whole_and_todays_code_computes_the_same(projects, name):
    project = projects[name]
    assert f"on a sample of {ROWS[name]} rows" in succeeds("verify", project.latest, "--recipe", project.recipe)


@each_recipe
def test_a_trainer_reads_what_it_read_then(projects, name):
    assert as_read(projects[name].latest) == seen_then(projects[name])["read"][name]


@pytest.mark.parametrize(
    ("name", "feature"), [("speech", "teacher_states"), ("speech", "codec_tokens"), ("footage", "vae_latents")]
)
def test_it_exports_what_it_exported_then(projects, name, feature, tmp_path):
    succeeds("export", projects[name].latest, tmp_path / "shards", "--feature", feature)
    assert as_exported(tmp_path / "shards") == seen_then(projects[name])["exported"][feature]


@each_recipe
@pytest.mark.parametrize("target", ["recipe", "latest"])
def test_it_gets_a_report(projects, name, target, tmp_path):
    project = projects[name]
    succeeds("report", getattr(project, target), "--output", page := tmp_path / "page.html")
    assert project.latest.resolve().name in page.read_text()
    assert all(reason in page.read_text() for reason in project.rejects().values())


@each_recipe
def test_a_rerun_computes_nothing_and_publishes_nothing(projects, name):
    before = contents(out := projects[name].root / "out")
    summary = projects[name].run()
    assert (summary["rows"], summary["computed"], summary["changed"]) == (ROWS[name], 0, False)
    assert contents(out) == before


def test_a_new_run_keeps_its_parts_and_what_its_unfinished_run_computed(projects):
    project = as_it_stopped(projects["speech"])
    parts = {path.name for path in project.latest.glob("data/*")}
    assert project.run()["computed"] == 1  # the new clip has its tokens, and no states
    assert parts < {path.name for path in project.latest.glob("data/*")}
    succeeds("verify", project.latest)


def test_a_run_that_stopped_between_its_shards_can_be_finished(projects):
    project = as_it_stopped(projects["speech"])
    run = project.workspace / "runs/speech/000002"
    assert project.stage("precompute", run)["computed"] == 1
    project.stage("merge", run)
    assert project.stage("publish", run)["changed"]
    assert project.rows()["speech/train/d.wav"]["audio"]["bytes"] == (project.root / "speech/train/d.wav").read_bytes()
    assert project.rejects() == {"speech/train/short.wav": "too_short"}
    succeeds("verify", project.latest)


def test_a_run_that_was_merged_can_be_published(projects):
    project = as_it_stopped(projects["footage"])
    assert project.stage("publish", project.workspace / "runs/footage/000002")["changed"]
    assert "footage/d.png" in project.rows()
    succeeds("verify", project.latest)


@pytest.mark.parametrize(("name", "missing"), [("speech", 1), ("footage", 0), ("scenes", 0)])
def test_gc_keeps_all_that_its_releases_and_unfinished_runs_need(projects, name, missing):
    project = as_it_stopped(projects[name])
    succeeds("gc", project.recipe, "--keep", 1, "--grace-days", 0)
    succeeds("verify", project.latest)
    assert project.run()["computed"] == missing
