"""Reading from the Hub, on one commit."""

import math

import httpx2
import pytest
import torch
from huggingface_hub import constants, get_session
from huggingface_hub.utils import _http, are_progress_bars_disabled, enable_progress_bars
from torch.utils.data import DataLoader

import prebake.hub
from prebake.read import ReleaseDataset, ReleaseStream, TerminalError, TransientError, origins
from support.project import invoke
from support.releases import STATES, publish

REPO = "you/states"
PART = r"GET .*/data/"


def publish_to_hub(project, clips):
    return publish(project, [clips], [STATES | {"width": 2048}], publish=[{"path": "out"}, {"hub": REPO}])


@pytest.fixture
def published(project, hub):
    publish_to_hub(project, 6)
    hub.requests.clear()
    return project


def test_readers_stay_on_their_commit(published, hub):
    expected = list(ReleaseDataset(published.latest))
    dataset, rows = ReleaseDataset(REPO), ReleaseStream(REPO)
    assert dataset.revision == rows.revision == hub.repo(REPO).head
    (published.clips / "00.wav").unlink()
    publish_to_hub(published, 0)
    assert len(ReleaseDataset(REPO)) == 5
    in_workers = sorted(DataLoader(rows, batch_size=None, num_workers=2), key=lambda row: row["id"])
    for reader in (dataset, rows, in_workers, ReleaseDataset(REPO, revision=dataset.revision)):
        assert all(torch.equal(row["states"], same["states"]) for row, same in zip(reader, expected, strict=True))


def test_a_downloaded_commit_opens_offline(published, hub, monkeypatch):
    commit = ReleaseDataset(REPO).revision
    hub.requests.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert ReleaseDataset(REPO, revision=commit)[5]["id"] == "clips/05.wav"
    assert not hub.seen()


def test_show_fetches_a_row_not_a_part(published, hub):
    result = invoke("show", REPO, "--rows", 1)
    assert "float16 [10, 2048]" in result.stdout
    [part] = published.latest.glob("data/*")
    assert max(request.downloaded for request in hub.seen(PART)) <= 65_536
    assert len(hub.seen(PART)) <= 3
    assert part.name in hub.seen(PART)[0].path


def test_some_columns_cost_no_more_requests_than_all(project, hub, monkeypatch):
    publish(project, [16], [STATES | {"width": 2048}], publish=[{"path": "out"}, {"hub": REPO}])

    def cost(columns):
        rows, expected = ReleaseStream(REPO, columns=columns), ReleaseDataset(project.latest, columns=columns)
        hub.requests.clear()
        assert all(torch.equal(row["probs"], same["probs"]) for row, same in zip(rows, expected, strict=True))
        return len(hub.requests), sum(request.downloaded for request in hub.requests)

    requests, everything = cost(None)
    assert cost(["probs"])[0] == requests <= 2
    monkeypatch.setattr(origins, "GAP_BYTES", 10_000)  # as if the states were video
    assert cost(["probs"])[1] < everything / 10


def test_reading_leaves_the_trainer_s_client_alone(published, hub, monkeypatch):
    sent = []
    own = httpx2.Client(event_hooks={"request": [sent.append]}, follow_redirects=True, timeout=None)
    monkeypatch.setattr(_http, "_GLOBAL_CLIENT", own)
    prebake.hub._configure_library.cache_clear()  # as in a process that has published nothing
    enable_progress_bars()
    assert len(list(ReleaseStream(REPO))) == len(ReleaseDataset(REPO)) == 6
    assert (get_session(), own.event_hooks["request"], are_progress_bars_disabled()) == (own, [sent.append], False)
    assert sent
    assert all(request.extensions["timeout"]["read"] for request in sent)


def test_a_stream_rides_out_faults_and_names_an_outage(published, hub):
    rows = ReleaseStream(REPO)
    for fault in (503, "cut_body", 429):
        hub.fail(fault, on=PART)
    assert len(list(rows)) == 6
    hub.fail(503, on=PART, times=math.inf)
    with pytest.raises(TransientError, match="503"):
        list(rows)


def test_a_damaged_part_on_the_hub_is_named(published, hub):
    [part] = published.latest.glob("data/*")
    data = part.read_bytes()
    hub.seed(REPO, {f"data/{part.name}": data[:2000] + bytes(100) + data[2100:]})
    for reader in (ReleaseStream, ReleaseDataset):
        with pytest.raises(TerminalError, match=f"{part.name} in .* is damaged"):
            list(reader(REPO))
    assert ReleaseDataset(REPO)[5]["id"] == "clips/05.wav"  # so opening reads no part whole


def test_what_is_not_a_release(published, hub):
    hub.seed("you/other", {"README.md": "Hello"})
    for arguments, message in {
        ("you/other",): "Give a dataset that prebake published",
        ("you/nothing",): "no folder of that name either",
        (REPO, "--revision", "v9"): "no such revision",
    }.items():
        result = invoke("show", *arguments)
        assert (result.exit_code, message in result.stderr) == (65, True), result.stderr
