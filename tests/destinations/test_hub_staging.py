"""A large change takes several commits, of which readers notice one, and no finished part is sent twice."""

import itertools
import json
import math
import shutil

import datasets
import pytest
from huggingface_hub import snapshot_download

from prebake.destinations import hub_commit, hub_upload
from prebake.stages.assembly import parts
from support.project import invoke, write_clip

REPO = "you/baked"
COMMIT = "POST .*/commit/"
BLOCK = "PUT /xet/blocks|POST /xet/v1/xorbs"


@pytest.fixture
def planned(project, hub, monkeypatch):
    """Five rows, each a part, and two parts to a commit."""
    monkeypatch.setattr(parts, "PART_BYTES", 1)
    monkeypatch.setattr(hub_commit, "COMMIT_PARTS", 2)
    project.add_clips(5)
    return project.configure(publish=[{"hub": REPO}])


def change_every_clip(project, seed=100):
    for number, path in enumerate(sorted(project.clips.iterdir())):
        write_clip(path, seed + number)


def parts_in(files):
    return {path for path in files if path.startswith("data/")}


def listed_in(files):
    return {part["path"] for part in json.loads(files["release.json"])["parts"]}


def is_tidy(hub):
    files = hub.repo(REPO).files
    return parts_in(files) == listed_in(files) and ".staged.json" not in files


def verify(revision=None):
    return invoke("verify", snapshot_download(REPO, repo_type="dataset", revision=revision))


def interrupted(run, hub, commits):
    hub.fail(503, on=COMMIT, after=commits, times=math.inf)
    result = invoke("publish", run)
    hub.faults.clear()
    return result


def test_every_commit_is_small_and_shows_one_whole_release(planned, hub):
    planned.run()
    first = hub.repo(REPO).head
    change_every_clip(planned)
    planned.run()
    assert invoke("rollback", planned.recipe, 1).exit_code == 0
    commits = hub.repo(REPO).commits
    for before, after in itertools.pairwise(commits.values()):
        assert len(parts_in(before) ^ parts_in(after)) <= 2
    shown = list(itertools.dropwhile(lambda commit: commit != first, commits))
    for files in map(commits.get, shown):
        assert len(listed_in(files)) == 5
        assert listed_in(files) <= parts_in(files)
        assert {path for path in parts_in(files) if path.encode() in files["README.md"]} == listed_in(files)
    assert len({commits[commit]["release.json"] for commit in shown}) == 3
    assert is_tidy(hub)
    assert parts_in(hub.repo(REPO).files) == parts_in(commits[first])
    assert len(invoke("rollback", planned.recipe).stdout.splitlines()[1:-1]) == 3  # releases, not commits


def test_an_interrupted_first_publish_loads_nothing_and_is_taken_up(planned, hub):
    assert interrupted(planned.merged_run(), hub, commits=1).exit_code == 75
    assert len(parts_in(hub.repo(REPO).files)) == 2
    with pytest.raises(FileNotFoundError):
        datasets.load_dataset(REPO)
    card = hub.repo(REPO).files["README.md"].replace(b"---\n", b"---\nlicense: mit\n", 1)
    hub.seed(REPO, {"README.md": card})
    shutil.rmtree(planned.workspace)  # only the Hub knows what was done
    result = invoke("run", planned.recipe)
    assert (result.exit_code, result.stderr.count("Uploading 2 files")) == (0, 2)  # three parts, and the rejects
    assert is_tidy(hub)
    assert b"license: mit" in hub.repo(REPO).files["README.md"]
    assert len(datasets.load_dataset(REPO)["train"]) == 5


def test_staged_parts_pass_verify_and_go_when_no_release_wants_them(planned, hub):
    planned.run()
    rows = datasets.load_dataset(REPO)["train"].to_list()
    change_every_clip(planned)
    assert interrupted(planned.merged_run(), hub, commits=2).exit_code == 75
    assert len(parts_in(hub.repo(REPO).files)) == 9
    assert datasets.load_dataset(REPO)["train"].to_list() == rows
    assert verify().exit_code == 0
    hub.seed(REPO, {"data/mine.parquet": b"mine"})
    assert verify().stderr.count("is not listed") == 1
    planned.add_clips(5)  # as they were
    assert planned.run()["changed"] is False
    files = hub.repo(REPO).files
    assert (parts_in(files) - listed_in(files), ".staged.json" in files) == ({"data/mine.parquet"}, False)


def test_a_failure_after_the_switch_is_a_warning_and_the_next_run_clears_up(planned, hub):
    planned.run()
    change_every_clip(planned)
    result = interrupted(planned.merged_run(), hub, commits=4)
    assert (result.exit_code, json.loads(result.stdout)["changed"], is_tidy(hub)) == (0, True, False)
    assert "keeps some unused parts" in result.stderr
    assert planned.run()["changed"] is False
    assert is_tidy(hub)


def test_an_earlier_run_leaves_what_a_later_one_has_staged(planned, hub):
    planned.run()
    planned.add_clips(1, start=5)
    earlier = planned.merged_run()
    change_every_clip(planned)
    later, before = planned.merged_run(), parts_in(hub.repo(REPO).files)
    interrupted(later, hub, commits=1)
    staged = parts_in(hub.repo(REPO).files) - before
    assert planned.stage("publish", earlier)["changed"] is True
    assert (len(staged), staged <= parts_in(hub.repo(REPO).files)) == (2, True)
    assert planned.stage("publish", later)["changed"] is True
    assert is_tidy(hub)


def test_each_commit_may_lose_its_reply(planned, hub):
    planned.run()
    change_every_clip(planned)
    before = len(hub.repo(REPO).commits)
    hub.fail("lose_reply", on=COMMIT, times=math.inf)
    assert planned.run()["changed"] is True
    assert (len(hub.repo(REPO).commits) - before, is_tidy(hub)) == (6, True)


def test_old_and_new_parts_must_fit_in_the_folder_together(planned, hub, monkeypatch):
    monkeypatch.setattr(hub_commit, "MAX_PARTS", 9)
    planned.run()
    head = hub.repo(REPO).head
    change_every_clip(planned)
    assert "would hold 10 old and new parts" in planned.refusal()
    assert hub.repo(REPO).head == head


def test_a_task_s_next_try_sends_no_finished_part_again(planned, hub, monkeypatch, tmp_path):
    monkeypatch.setattr(hub_commit, "COMMIT_PARTS", 90)
    monkeypatch.setattr(hub_upload, "CALL_BYTES", 1)
    run = planned.merged_run()
    hub.fail(500, on="xorb-grants|xorbs", after=3, times=math.inf)
    assert (invoke("publish", run).exit_code, len(hub.seen("PUT /xet/blocks"))) == (75, 3)
    assert len(hub.seen("POST /xet/v2/shards")) == 3  # nor did the tries within the task go over them again
    hub.faults.clear()
    monkeypatch.setenv("HF_HOME", str(tmp_path / "another container"))
    assert planned.stage("publish", run)["changed"] is True
    assert len([each for each in hub.seen(BLOCK) if each.status == 200]) == 6  # five parts, and the rejects
    assert verify().exit_code == 0


def test_a_long_upload_survives_more_failures_than_a_short_one(planned, hub, monkeypatch):
    monkeypatch.setattr(hub_commit, "COMMIT_PARTS", 90)
    monkeypatch.setattr(hub_upload, "CALL_BYTES", 1)
    turns = itertools.cycle([None, 400])
    monkeypatch.setattr(hub, "fault_for", lambda request: next(turns) if request.matches("/shards") else None)
    assert planned.run()["changed"] is True
    assert [each.status for each in hub.seen("/shards")].count(400) == 5
