"""Which release a destination gets when it has lost its own, or two workspaces publish to it."""

import json
import shutil
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from support.project import invoke
from support.reports import page_of, section

REPO = "you/baked"
HARMS = {
    "unmounted": lambda project: shutil.rmtree(project.root / "out"),
    "no link": lambda project: project.latest.unlink(),
    "no link, no workspace": lambda project: (project.latest.unlink(), shutil.rmtree(project.workspace)),
    "no release": lambda project: shutil.rmtree(project.latest.resolve()),
    "empty record": lambda project: (project.latest / "release.json").write_text(""),
}


def grown(project):
    """Release 1 has one row, and release 2 has five."""
    clips = project.add_clips(1)
    project.run()
    clips += project.add_clips(4, start=1)
    project.run()
    return clips


@pytest.mark.parametrize("harm", HARMS)
def test_max_shrink_holds_when_a_destination_has_lost_its_release(project, harm):
    clips = grown(project)
    HARMS[harm](project)
    for clip in clips[1:]:
        clip.unlink()
    assert "from 5 rows to 1" in project.refusal()
    found = invoke("check", project.recipe).stdout
    assert ("from 5 rows to 1" in found, "has lost release 000002" in found) == (True, True)
    project.add_clips(5)
    assert project.run()["changed"]
    assert (len(project.rows()), invoke("verify", project.latest).exit_code) == (5, 0)


def test_and_when_a_hub_dataset_is_deleted(project, hub):
    clips = grown(project.configure(publish=[{"hub": REPO}]))
    hub.repos.clear()
    for clip in clips[1:]:
        clip.unlink()
    assert "from 5 rows to 1" in project.refusal()


def test_a_release_that_nothing_describes_is_replaced_only_with_consent(project):
    project.add_clips(2)
    project.run()
    HARMS["empty record"](project)
    shutil.rmtree(project.workspace)
    assert "run with --allow-shrink" in project.refusal()
    assert project.run("--allow-shrink")["release"].startswith("000002-")


@pytest.mark.parametrize("name", ["release.json", "README.md", "rejects.parquet"])
@pytest.mark.parametrize("command", [["rollback", 1], ["run"]])
def test_an_emptied_small_file_is_mended_by_a_rollback_or_a_run(project, name, command):
    grown(project)
    (project.latest / name).write_text("")
    assert "recipe again" in invoke("verify", project.latest).stderr
    assert "000001-" in invoke("rollback", project.recipe).stdout
    assert invoke(command[0], project.recipe, *command[1:], "--workspace", project.root / "other").exit_code == 0
    assert invoke("verify", project.latest).exit_code == 0
    assert project.latest.resolve().name.startswith("000003-")


def test_an_earlier_rollback_does_not_stop_the_run_that_mends_a_later_release(project):
    grown(project)
    invoke("rollback", project.recipe, 1)
    project.run()
    HARMS["empty record"](project)
    assert (project.run()["changed"], len(project.rows())) == (True, 5)


def merged_in(project, workspace):
    run = project.stage("download", project.recipe, "--workspace", project.root / workspace)["run"]
    project.stage("precompute", run)
    project.stage("merge", run)
    return run


@pytest.mark.parametrize(("place", "head_start"), [("path", 0), ("path", 2), ("hub", 0)])
@pytest.mark.parametrize("in_order", [True, False])
def test_of_two_workspaces_the_run_that_began_later_stays(project, request, place, head_start, in_order):
    if place == "hub":
        request.getfixturevalue("hub")
        project.configure(publish=[{"hub": REPO}])
    project.add_clips(5)
    for _ in range(head_start):  # so the earlier run has the higher number
        project.stage("download", project.recipe, "--workspace", project.root / "a")
    earlier = merged_in(project, "a")
    project.add_clips(1, start=5)
    later = merged_in(project, "b")

    if in_order:
        assert project.stage("publish", earlier)["changed"]
    summary = project.stage("publish", later)
    assert (summary["changed"], summary["published"]) == (True, True)
    result = invoke("publish", earlier)
    assert f"it has release {summary['release']}, of a run that began later" in result.stderr
    assert json.loads(result.stdout)["published"] is False
    again = project.stage("publish", later)
    assert (again["changed"], again["release"]) == (False, summary["release"])

    shown = Path(snapshot_download(REPO, repo_type="dataset")) if place == "hub" else project.latest
    assert f"Release {summary['release']} is whole: 6 rows" in invoke("verify", shown).stdout
    assert summary["release"].startswith(f"{head_start + 2 if in_order else 1:06d}-")
    assert summary["release"] in (shown / "README.md").read_text()
    assert "loudness" in section(page_of(summary), "work")
    assert invoke("report", project.recipe, "--workspace", project.root / "b").stdout.strip() == summary["report"]
