"""Xet, the client's default, tells what went wrong only in the text of a built-in error."""

import math

import datasets
import pytest

import prebake.hub
from prebake.read import ReleaseDataset, TerminalError
from support.project import invoke

REPO = "you/baked"


@pytest.fixture
def run(project, hub):
    project.add_clips(2)
    return project.configure(publish=[{"hub": REPO}]).merged_run()


@pytest.fixture
def waits(hub, monkeypatch):
    monkeypatch.setattr(prebake.hub.time, "sleep", (waits := []).append)
    return waits


@pytest.mark.parametrize(
    ("how", "on", "status", "words", "waited"),
    [
        (401, "xet-write-token", 65, "Set HF_TOKEN to a current one", []),
        (401, "xorb-grants", 65, "(401 Unauthorized). Check the rights of the token", []),
        (403, "/shards", 65, "(403 Forbidden). Check the rights of the token, and the account's storage quota", []),
        (507, "/shards", 65, "Free some of the account's storage", []),
        (429, "/shards", 75, "answered 429 Too Many Requests", [75] * 4),
        (429, "xet-write-token", 75, "answered 429", [1, 2, 4, 8]),  # for which the Hub names its wait
        (500, "/shards", 75, "answered 500 Internal Server Error", [1, 2, 4, 8]),
        ("cut", "/xet/(blocks|v1/xorbs)", 75, "error sending request", [1, 2, 4, 8]),
    ],
)
def test_a_failed_upload_keeps_its_cause(run, hub, waits, how, on, status, words, waited):
    hub.fail(how, on=on, times=math.inf)
    result = invoke("publish", run)
    assert (result.exit_code, waits) == (status, waited)
    assert words in result.stderr[result.stderr.index("Error: ") :]
    assert "Canary" not in result.stderr


@pytest.mark.parametrize("xet", [True, False])
def test_a_full_quota_needs_a_person_and_then_the_same_run_goes_on(run, project, hub, waits, monkeypatch, xet):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", not xet)
    hub.is_full = True
    result = invoke("publish", run)
    assert (result.exit_code, waits) == (65, [])
    assert "storage limit reached, please upgrade your plan). Free some" in result.stderr
    hub.is_full = False
    assert project.stage("publish", run)["changed"] is True
    assert len(datasets.load_dataset(REPO)["train"]) == 2
    assert (bool(hub.seen("/xet/")), bool(hub.seen("PUT /lfs/"))) == (xet, not xet)
    kept = [path.read_bytes() for path in project.root.rglob("*") if path.is_file()]
    assert not any(b"Canary" in data for data in kept)


def test_a_refused_download_needs_a_person(run, project, hub):
    project.stage("publish", run)
    hub.fail(403, on="reconstructions", times=math.inf)
    with pytest.raises(TerminalError, match=r"refuses data/train-.* \(403 Forbidden\)"):
        ReleaseDataset(REPO)


def test_trouble_on_the_disk_is_not_laid_to_the_hub(run, project, hub, waits, monkeypatch):
    monkeypatch.setenv("HF_XET_CACHE", str(project.recipe / "xet"))
    result = invoke("publish", run)
    assert (result.exit_code != 0, waits) == (True, [])
    assert "Not a directory, in the Hub client's cache" in result.stderr
