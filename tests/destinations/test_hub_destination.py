"""A Hub dataset moves from release to release in one step, whatever the network does."""

import itertools
import json
import math
import shutil

import datasets
import pytest
from huggingface_hub import snapshot_download

from prebake.destinations.hub_card import END
from prebake.stages.assembly import parts
from support.project import Project, invoke, write_clip

REPO = "you/baked"
COMMIT = "POST .*/commit/"


@pytest.fixture
def planned(project, hub):
    project.add_clips(4)
    return project.configure(publish=[{"hub": REPO}])


@pytest.fixture
def published(planned, hub):
    planned.run()
    hub.requests.clear()
    return planned


def ids_on_hub():
    return sorted(datasets.load_dataset(REPO)["train"]["id"])


def ids(*numbers):
    return [f"clips/{number:02d}.wav" for number in numbers]


def parts_in(files):
    return {path for path in files if path.startswith("data/")}


def test_the_first_release_is_private_whole_and_one_commit(planned, hub):
    summary = planned.configure(publish=[{"hub": REPO}, {"path": "out"}]).run()
    assert (summary["changed"], summary["locations"][0]) == (True, REPO)
    assert hub.repo(REPO).private
    assert len(hub.seen(COMMIT)) == 1
    assert {row["id"]: row for row in datasets.load_dataset(REPO)["train"]} == planned.rows()
    assert f'load_dataset("{REPO}")' in hub.repo(REPO).files["README.md"].decode()
    assert invoke("verify", snapshot_download(REPO, repo_type="dataset")).exit_code == 0


def test_no_change_makes_no_commit_even_from_a_new_workspace(published, hub):
    assert published.run()["changed"] is False
    shutil.rmtree(published.workspace)
    assert published.run()["changed"] is False
    assert hub.seen("POST|PUT") == []


@pytest.mark.parametrize("harm", [{"release.json": b""}, {"release.json": None}, {".staged.json": b""}])
@pytest.mark.parametrize("command", ["run", "rollback"])
def test_a_damaged_record_is_written_again(published, hub, harm, command):
    published.add_clips(1, start=4)
    published.run()
    hub.seed(REPO, harm)
    result = invoke(command, published.recipe, *[1] * (command == "rollback"))
    assert result.exit_code == 0, result.stderr
    assert len(ids_on_hub()) == {"run": 5, "rollback": 4}[command]
    assert invoke("verify", snapshot_download(REPO, repo_type="dataset")).exit_code == 0


def test_one_commit_adds_new_parts_and_removes_stale_ones(published, hub):
    before = parts_in(hub.repo(REPO).files)
    assert ids_on_hub() == ids(0, 1, 2, 3)
    (published.clips / "03.wav").rename(published.clips / "09.wav")
    published.run()
    assert len(hub.seen(COMMIT)) == 1
    assert not before & parts_in(hub.repo(REPO).files)
    assert ids_on_hub() == ids(0, 1, 2, 9)  # through the same `datasets` cache


def test_a_lost_part_is_put_back(published, hub):
    hub.seed(REPO, dict.fromkeys(parts_in(hub.repo(REPO).files)))
    assert published.run()["changed"] is True
    assert ids_on_hub() == ids(0, 1, 2, 3)


def test_a_preview_does_not_touch_the_hub(planned, hub):
    planned.run("--limit", 2)
    assert hub.requests == []


def test_an_upload_cut_at_any_request_leaves_the_old_release_loadable(published, hub, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 200)
    (published.clips / "03.wav").rename(published.clips / "09.wav")
    run, repo, stored = published.merged_run(), hub.repo(REPO), dict(hub.lfs)
    old, cut = repo.head, set()
    for passing in itertools.count():
        hub.lfs, hub.faults = dict(stored), []
        monkeypatch.setenv("HF_XET_CACHE", str(published.root / f"xet-{passing}"))
        hub.requests.clear()
        hub.fail("cut", after=passing, times=math.inf)
        if (status := invoke("publish", run).exit_code) == 0:
            break
        cut.update(hub.requests[passing].path.split("/"))
        hub.faults.clear()
        assert (status, repo.head) == (75, old)
        assert ids_on_hub() == ids(0, 1, 2, 3)
    hub.faults.clear()
    assert {"tree", "preupload", "xet-write-token", "blocks", "shards", "commit"} <= cut
    assert ids_on_hub() == ids(0, 1, 2, 9)


@pytest.mark.parametrize(("how", "xet"), [(429, True), (503, False), ("lose_reply", True)])
def test_a_passing_failure_at_any_request_is_survived(planned, hub, monkeypatch, how, xet):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", not xet)
    run = planned.merged_run()
    for passing in itertools.count():
        hub.repos, hub.lfs, hub.faults = {}, {}, []
        monkeypatch.setenv("HF_XET_CACHE", str(planned.root / f"xet-{passing}"))
        hub.fail(how, after=passing)
        assert planned.stage("publish", run)["changed"] is True
        assert len(hub.repo(REPO).commits) == 2  # its creation, and the release
        if hub.faults[0].times:
            break
    assert passing > 10
    hub.faults.clear()
    assert ids_on_hub() == ids(0, 1, 2, 3)


def test_a_concurrent_commit_is_kept_and_the_release_follows_it(published, hub):
    published.add_clips(1, start=4)
    hub.fail(lambda: hub.seed(REPO, {"notes.txt": "mine"}), on=COMMIT)
    assert published.run()["changed"] is True
    assert [request.status for request in hub.seen(COMMIT)] == [412, 200]
    assert len(hub.seen("PUT")) == 1
    assert hub.repo(REPO).files["notes.txt"] == b"mine"
    assert ids_on_hub() == ids(0, 1, 2, 3, 4)


def test_a_newer_release_that_lands_during_the_upload_stays(published, hub):
    published.add_clips(1, start=4)
    older, old_head = published.merged_run(), hub.repo(REPO).head
    published.add_clips(1, start=5)
    shutil.rmtree(published.run()["run"])  # as if from another machine: only the Hub knows of it
    refs = hub.repo(REPO).refs
    newer_head, refs["main"] = refs["main"], old_head
    hub.fail(lambda: refs.update(main=newer_head), on=COMMIT)
    assert published.stage("publish", older)["changed"] is False
    assert ids_on_hub() == ids(0, 1, 2, 3, 4, 5)


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("token", ["", "read_token", "stranger_token", "hf_Expired"])
def test_write_access_is_checked_before_any_compute(planned, hub, monkeypatch, exists, token):
    if exists:
        hub.seed(REPO, private=True)
    monkeypatch.setenv("HF_TOKEN", getattr(hub, token, token))
    message = planned.refusal()
    assert REPO in message
    assert "token" in message
    assert not (planned.workspace / "cache").exists()
    assert len(hub.repos) == exists


def test_download_finds_out_whether_the_hub_lets_it_create_the_dataset(planned, hub):
    hub.fail(403, on="repos/create")
    assert f"refuses creating the dataset {REPO}" in planned.refusal()
    assert not (planned.workspace / "cache").exists()


def test_a_login_serves_as_the_token(planned, hub, monkeypatch, tmp_path):
    monkeypatch.delenv("HF_TOKEN")
    (tmp_path / "token").write_text(hub.token + "\n")
    monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(tmp_path / "token"))
    planned.configure(publish=[{"hub": "https://huggingface.co/datasets/your-lab/baked"}]).run()
    assert "release.json" in hub.repo("your-lab/baked").files


def test_visibility_is_never_changed(planned, hub):
    hub.seed(REPO)
    assert "Add `private: false`" in planned.refusal()
    hub.repo(REPO).private = True
    result = invoke("run", planned.configure(publish=[{"hub": REPO, "private": False}]).recipe)
    assert (result.exit_code, hub.repo(REPO).private) == (0, True)
    assert "stays private" in result.stderr
    planned.configure(publish=[{"hub": "you/open", "private": False}]).run()
    assert not hub.repo("you/open").private


@pytest.mark.parametrize("path", ["README.md", "data/train-00000.parquet", "release.json"])
def test_a_dataset_that_prebake_did_not_write_is_refused(planned, hub, path):
    head = hub.seed(REPO, {path: "mine"}, private=True)
    message = planned.refusal()
    assert path in message
    assert "prebake did not write" in message
    assert hub.repo(REPO).head == head


def test_another_recipe_s_dataset_is_refused(published, hub, tmp_path):
    other = Project(tmp_path / "other").configure(name="other", publish=[{"hub": REPO}])
    other.add_clips(4)
    assert "the recipe 'test', not 'other'" in other.refusal()
    assert hub.seen(COMMIT) == []


def test_what_people_add_to_the_repo_and_its_card_is_kept(published, hub):
    card = hub.repo(REPO).files["README.md"].decode()
    card = card.replace("---\n", "---\nlicense: cc-by-4.0\n", 1).replace(END, f"{END}\n\nThanks to our speakers.")
    hub.seed(REPO, {"README.md": card, "data/mine.parquet": b"mine"})
    assert published.run()["changed"] is False
    write_clip(published.clips / "03.wav", seed=99)
    assert published.run()["changed"] is True
    files = hub.repo(REPO).files
    assert files["data/mine.parquet"] == b"mine"
    assert b"license: cc-by-4.0" in files["README.md"]
    assert files["README.md"].endswith(b"Thanks to our speakers.\n")
    assert json.loads(files["release.json"])["id"].encode() in files["README.md"]
    assert ids_on_hub() == ids(0, 1, 2, 3)


def test_a_card_that_someone_replaced_is_not_overwritten(published, hub):
    head = hub.seed(REPO, {"README.md": "# My own words\n"})
    published.add_clips(1, start=4)
    assert "could lose someone's text" in published.refusal()
    assert hub.repo(REPO).head == head


def test_a_part_damaged_after_merge_is_not_published(planned, hub):
    run = planned.merged_run()
    part = next(planned.workspace.glob("runs/*/*/release/data/*"))
    part.write_bytes(part.read_bytes()[::-1])
    assert invoke("publish", run).exit_code == 65
    assert hub.seen("PUT") == []


@pytest.mark.parametrize(
    ("entry", "words"),
    [({"hub": "baked"}, "owner/name"), ({"hub": "you/a b"}, "owner/name"), ({"hub": REPO, "path": "out"}, "both")],
)
def test_a_mistyped_destination_is_explained(project, entry, words):
    assert words in project.configure(publish=[entry]).refusal()
