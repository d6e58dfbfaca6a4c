"""What the first release of prebake wrote, and the fingerprints that it gave, hold for every later version."""

import shutil

import pytest

from prebake.read import ReleaseDataset
from support.project import Project
from support.stored import FIXTURES, contents, put_in_place, succeeds

FIRST = {"clips/train/a.wav", "clips/train/b.wav", "clips/test/c.wav"}
SECOND = FIRST | {"clips/train/d.wav"}
THIRD = SECOND | {"clips/train/e.wav", "clips/train/f.wav"}


@pytest.fixture
def moved(tmp_path, monkeypatch):
    """The fixture, in another folder than the one that its runs name."""
    project = Project(tmp_path / "project")
    shutil.copytree(FIXTURES / "format_1", project.root, symlinks=True, dirs_exist_ok=True)
    project.workspace = project.root / "workspace"
    monkeypatch.setenv("PREBAKE_WORKSPACE", str(project.workspace))
    return project


@pytest.fixture
def in_place(moved):
    return put_in_place(moved, "/data/project")


def add_later_clips(project):
    shutil.copytree(project.root / "later", project.clips / "train", dirs_exist_ok=True)


def test_its_releases_are_whole_and_agree_with_todays_code(moved):
    first, second = sorted(moved.root.glob("out/releases/*"))
    assert "on a sample of 3 rows" in succeeds("verify", first, "--recipe", moved.recipe)
    assert "on a sample of 4 rows" in succeeds("verify", second, "--recipe", moved.recipe)


def test_it_reads(moved):
    [row] = ReleaseDataset(moved.latest, "test")
    assert (row["id"], row["text"], row["length"]) == ("clips/test/c.wav", "A tone of 440 Hz", 444)
    assert float(row["peaks"].max()) == pytest.approx(0.24, abs=0.01)
    assert len(ReleaseDataset(moved.latest, "train")) == 3
    assert moved.rejects() == {"clips/train/broken.wav": "not_audio"}


def test_a_rerun_computes_nothing_and_changes_nothing(moved):
    before = contents(moved.root / "out")
    summary = moved.run()
    assert (summary["rows"], summary["rejected"], summary["computed"], summary["changed"]) == (4, 1, 0, False)
    assert contents(moved.root / "out") == before


def test_a_new_run_keeps_its_parts_and_what_its_unfinished_run_computed(moved):
    parts = {path.name for path in moved.latest.glob("data/*")}
    add_later_clips(moved)
    assert moved.run()["computed"] == 1
    assert parts < {path.name for path in moved.latest.glob("data/*")}
    assert moved.rows().keys() == THIRD
    succeeds("verify", moved.latest)


def test_its_unfinished_run_can_be_finished(in_place):
    add_later_clips(in_place)
    run = in_place.workspace / "runs/tones/000003"
    assert in_place.stage("precompute", run)["computed"] == 1
    in_place.stage("merge", run)
    assert in_place.stage("publish", run)["changed"]
    assert in_place.rows().keys() == THIRD
    succeeds("verify", in_place.latest, "--recipe", in_place.recipe)


def test_it_rolls_back_past_its_unfinished_run(moved):
    succeeds("rollback", moved.recipe, 1)
    assert moved.rows().keys() == FIRST
    assert moved.latest.resolve().name.startswith("000004-")
    succeeds("verify", moved.latest)


def test_gc_leaves_the_latest_release_the_unfinished_run_and_the_cache(in_place):
    succeeds("gc", in_place.recipe, "--keep", 1, "--grace-days", 0)
    assert list(in_place.root.glob("out/releases/*")) == [in_place.latest.resolve()]
    assert (in_place.workspace / "runs/tones/000003/plan.json").is_file()
    succeeds("verify", in_place.latest)
    add_later_clips(in_place)
    assert in_place.run()["computed"] == 1


@pytest.mark.parametrize("target", ["recipe.yaml", "out/latest"])
def test_it_gets_a_report(moved, target):
    succeeds("report", moved.root / target, "--output", page := moved.root / "page.html")
    assert moved.latest.resolve().name in page.read_text()
    assert "not_audio" in page.read_text()
