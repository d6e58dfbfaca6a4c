"""A rollback shows an earlier release's rows as a new release, in a folder or on the Hub."""

import json
import shutil

import datasets
import pytest
from huggingface_hub import snapshot_download

from prebake.destinations.folder import FolderDestination
from prebake.destinations.hub_card import END
from prebake.store import atomic
from support.project import invoke

REPO = "you/baked"
COMMIT = "POST .*/commit/"


def publish_twice(project):
    """Release 1 has 00 to 04. Release 2 has 09 in the place of 04, and so shares no part with it."""
    project.add_clips(5)
    project.run()
    (project.clips / "04.wav").rename(project.clips / "09.wav")
    project.run()
    return project


@pytest.fixture
def twice(project):
    return publish_twice(project)


@pytest.fixture
def on_hub(project, hub):
    publish_twice(project.configure(publish=[{"hub": REPO}]))
    hub.requests.clear()
    return project


def roll_back(project, *arguments, status=0):
    result = invoke("rollback", project.recipe, *arguments)
    assert result.exit_code == status, result.output
    return result.stderr if status else result.stdout


def shown(project):
    return json.loads((project.latest / "release.json").read_text())


def test_it_lists_what_it_can_go_back_to_and_changes_nothing(twice):
    first, second = sorted(path.name for path in twice.root.glob("out/releases/*"))
    _, newest, oldest, _ = roll_back(twice).splitlines()
    assert (newest.split()[0], oldest.split()[0]) == (second, first)
    assert (newest.endswith("5 rows (shown now)"), oldest.endswith("5 rows")) == (True, True)
    assert shown(twice)["id"] == second


def test_it_shows_the_earlier_rows_under_a_new_number_and_the_next_run_moves_on(twice):
    first = min(twice.root.glob("out/releases/*"))
    said = roll_back(twice.configure(schedule="0 2 * * *"), first.name)
    assert (shown(twice)["sequence"], shown(twice)["restores"]) == (3, first.name)
    assert "clips/04.wav" in twice.rows()
    assert "brings back the rows" in said
    assert "airflow dags pause prebake_test" in said
    assert f"a rollback to {first.name} (shown now)" in roll_back(twice)
    shutil.rmtree(first)
    assert invoke("verify", twice.latest).exit_code == 0

    summary = twice.run()
    assert (summary["computed"], summary["changed"], shown(twice)["sequence"]) == (0, True, 4)
    assert "clips/09.wav" in twice.rows()


def test_once_the_source_is_mended_the_next_run_changes_nothing(twice):
    roll_back(twice, 1)
    (twice.clips / "09.wav").rename(twice.clips / "04.wav")
    assert twice.run()["changed"] is False


@pytest.mark.parametrize("workspace", [".prebake", "elsewhere"])
def test_no_run_that_began_before_it_undoes_it(twice, workspace):
    twice.add_clips(1, start=20)
    runs = [twice.workspace / "runs/test/000002", twice.merged_run(), twice.merged_run()]
    roll_back(twice, 1, "--workspace", twice.root / workspace)
    assert shown(twice)["sequence"] == (5 if workspace == ".prebake" else 3)
    assert [twice.stage("publish", run)["changed"] for run in runs] == [False] * 3
    assert "clips/04.wav" in twice.rows()


def test_it_does_not_replace_a_release_that_a_later_run_publishes_meanwhile(twice, monkeypatch):
    restore = FolderDestination.restore

    def after_a_run(*arguments):
        twice.add_clips(1, start=20)
        twice.run()
        return restore(*arguments)

    monkeypatch.setattr(FolderDestination, "restore", after_a_run)
    assert "run the same command again" in roll_back(twice, 1, status=75)
    assert "clips/20.wav" in twice.rows()


def test_a_full_disk_leaves_the_release_in_place(twice, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(atomic, "link_or_copy", full)
        roll_back(twice, 1, status=75)
    assert shown(twice)["sequence"] == 2
    assert len(list(twice.root.glob("out/releases/*"))) == 2


def test_refusals_change_nothing(twice):
    assert "keeps no release '7'" in roll_back(twice, 7, status=65)
    assert "does not publish to" in roll_back(twice, 1, "--destination", "outt", status=65)
    assert "Give the recipe" in invoke("rollback", twice.root / "out").stderr
    part = next(twice.root.glob("out/releases/000001-*/data/*"))
    part.write_bytes(part.read_bytes()[::-1])
    assert "does not match its checksum" in roll_back(twice, 1, status=65)
    assert "holds the dataset of the recipe 'test'" in roll_back(twice.configure(name="other"), 1, status=65)
    assert shown(twice)["sequence"] == 2


def test_all_destinations_go_back_or_the_one_that_is_named(twice):
    twice.configure(publish=[{"path": "out"}, {"path": "mirror"}]).run()
    assert "mirror/latest keeps no release" in roll_back(twice, 1, status=65)
    assert shown(twice)["sequence"] == 2
    roll_back(twice, 1, "--destination", twice.root / "out")
    assert "clips/04.wav" in twice.rows()
    assert (twice.root / "mirror/latest").resolve().name.startswith("000003-")


def test_on_the_hub_it_is_one_commit_with_no_upload_that_keeps_peoples_edits(on_hub, hub):
    card = hub.repo(REPO).files["README.md"].decode()
    hub.seed(REPO, {"README.md": card.replace(END, f"{END}\nCite us."), "notes.txt": "Ours"})
    assert [line.split("-")[0] for line in roll_back(on_hub).splitlines()[1:-1]] == ["  000002", "  000001"]
    roll_back(on_hub, 1)
    assert (len(hub.seen(COMMIT)), hub.seen("PUT|GET .*parquet")) == (1, [])
    assert "clips/04.wav" in datasets.load_dataset(REPO)["train"]["id"]
    assert b"Cite us." in hub.repo(REPO).files["README.md"]
    assert "notes.txt" in hub.repo(REPO).files
    assert invoke("verify", snapshot_download(REPO, repo_type="dataset")).exit_code == 0
    assert on_hub.run()["changed"]


@pytest.mark.parametrize("trouble", ["lose_reply", "another commit"])
def test_on_the_hub_it_lands_once_whatever_happens_to_the_commit(on_hub, hub, trouble):
    hub.fail(trouble if trouble == "lose_reply" else lambda: hub.seed(REPO, {"notes.txt": "Ours"}), on=COMMIT)
    roll_back(on_hub, 1)
    assert sum("rollback" in title for _, title in hub.repo(REPO).history.values()) == 1
    assert json.loads(hub.repo(REPO).files["release.json"])["sequence"] == 3


def test_the_next_run_keeps_the_model_commit_that_came_back(project, hub):
    commit = hub.seed("you/model", {"weights": "old"}, kind="model")
    project.configure(features=[{"kind": "loudness", "model": "you/model"}]).add_clips(2)
    project.run()
    hub.seed("you/model", {"weights": "new"}, kind="model")
    assert project.run("--update-models")["changed"]
    verified = invoke("verify", min(project.root.glob("out/releases/*")), "--recipe", project.recipe)
    assert verified.exit_code == 0, verified.output  # which also goes by the release's commit

    assert "keeps this release's model commits" in roll_back(project, 1)
    assert project.run()["changed"] is False
    assert shown(project)["features"][0]["revision"] == commit
