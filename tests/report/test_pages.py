"""The plugin's routes. Airflow's own login is in tests/dags/test_ui.py, with a browser."""

import errno
import re
import shutil
from pathlib import Path

import pytest
from fastapi import FastAPI, HTTPException, Request
from fastapi.testclient import TestClient

from prebake.destinations.folder import FolderDestination
from prebake_stand_in import LoudnessEncoder
from prebake_ui.pages import create_app, find_workspace
from support.project import Project, invoke
from support.reports import section


def authorise(request: Request):
    if "may-read" not in request.headers:
        raise HTTPException(401)
    return lambda dataset: dataset in request.headers["may-read"].split()


def client_of(project):
    (airflow := FastAPI()).mount("/prebake", create_app(project.workspace, authorise))
    return TestClient(airflow, "http://testserver/prebake", headers={"may-read": "test unknown .."})


def follow(client, page, text):
    """The link with that text."""
    [address] = re.findall(rf'href="([^"]*)"[^>]*>(?:<\w+>)?{text}<', page.text)
    return client.get(page.url.join(address))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("site"))
    project.add_clips(2)
    runs = [project.run(), project.run(), project.run("--limit=1"), project.configure(name="secret", publish=[]).run()]
    return client_of(project), runs


def test_pages_lead_from_datasets_to_releases_to_a_report(site):
    client, (published, _, preview, _) = site
    datasets, releases = client.get("/").text, client.get("/test/").text
    assert f'href="./test/{published["release"]}"' in datasets
    assert preview["release"] not in datasets
    assert releases.rindex(preview["release"]) < releases.rindex(published["release"])
    page = client.get(f"/test/{published['release']}")
    assert page.text.endswith(Path(published["report"]).read_text().partition("<main>")[2])
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    assert client.get("/test/runs/1").url == page.url
    assert (follow(client, page, "Datasets").text, follow(client, page, "test").text) == (datasets, releases)

    quiet = client.get("/test/runs/2")
    assert section(quiet.text, "run").startswith("Nothing changed")
    assert follow(client, quiet, published["release"]).url == page.url


def test_a_failed_run_has_a_page_with_its_whole_message_and_every_reject(project):
    project.add_clips(2)
    older, client = project.run()["release"], client_of(project)
    names = [f"<b>{number}.wav" for number in range(30)]
    for name in names:
        (project.clips / name).write_bytes(b"")
    message = project.refusal().removeprefix("Error: ").strip()

    page = client.get("/test/runs/2").text
    assert section(page, "failure") == f"merge failed {message}"
    assert all(f"clips/{name} the file has no bytes" in section(page, "rejects") for name in names)
    assert "Nothing was published" in section(page, "next")
    assert older not in page
    assert follow(client, client.get("/"), "last run failed").text == page
    assert follow(client, client.get("/test/"), "The last run failed").text == page
    invoke("report", project.recipe, "--output", saved := project.root / "saved.html")
    assert section(saved.read_text(), "failure") == section(page, "failure")

    project.configure(max_rejected=1).run()
    assert "last run failed" not in client.get("/").text + client.get("/test/").text
    assert "merge 30 of the 32 samples" in section(client.get("/test/").text, "failed")
    assert invoke("gc", project.recipe, "--grace-days=0").exit_code == 0
    assert section(client.get("/test/runs/2").text, "failure")  # as long as its run stays
    shutil.rmtree(project.workspace / "runs" / "test" / "000002")
    assert invoke("gc", project.recipe, "--grace-days=0").exit_code == 0
    assert client.get("/test/runs/2").status_code == 404


@pytest.mark.parametrize(
    ("stage", "step"), [("precompute", (LoudnessEncoder, "encode")), ("publish", (FolderDestination, "switch"))]
)
def test_a_failure_has_a_page_until_its_run_gets_past_it(project, monkeypatch, stage, step):
    def fail(*arguments):
        raise OSError(errno.EIO, "The <disk> broke")

    project.add_clips(1)
    with monkeypatch.context() as patch:
        patch.setattr(*step, fail)
        assert invoke("run", project.recipe).exit_code == 75
    client = client_of(project)
    page = client.get("/test/runs/1").text
    assert re.match(f"{stage} failed .*The <disk> broke", section(page, "failure"))
    assert ("Nothing was published" in page) == (stage != "publish")
    assert "No release yet" in section(client.get("/").text, "datasets")

    for command in ("precompute", "merge", "publish"):
        result = project.stage(command, project.workspace / "runs" / "test" / "000001")
    assert client.get("/test/runs/1").url.path == f"/prebake/test/{result['release']}"


def standings(client):
    """Of each release, newest first, with its destinations."""
    rows = re.findall(r'<span class="badge (\w+)">.*?<td>(.*?)</td>', client.get("/test/").text, re.DOTALL)
    return [(standing, *re.findall("<code>(.*?)</code>", places)) for standing, places in rows]


def test_the_list_says_what_is_live_or_deleted_and_where_though_the_destination_is_out_of_sight(project):
    for number in range(3):
        project.add_clips(1, start=number)
        project.run()
    project.run("--limit=1")
    assert invoke("rollback", project.recipe, 2).exit_code == 0
    client, out, place = client_of(project), project.latest.parent, str(project.latest)
    shutil.rmtree(next(out.glob("releases/000001-*")))
    assert standings(client) == [("live", place), ("preview",), *[("replaced", place)] * 2, ("deleted", place)]

    assert invoke("gc", project.recipe, "--keep=2", "--grace-days=0").exit_code == 0
    live = project.latest.resolve().name
    out.rename(project.root / "unmounted")
    published = [each for each in standings(client) if each != ("preview",)]
    assert published == [("live", place), ("replaced", place), ("deleted", place), ("deleted", place)]
    assert 'class="badge live"' in follow(client, client.get("/"), live).text


def test_each_destination_has_a_live_release_of_its_own(project, hub):
    project.configure(publish=[{"path": "out"}, {"hub": "you/baked"}])
    for number in range(2):
        project.add_clips(1, start=number)
        project.run()
    assert invoke("rollback", project.recipe, 1, "--destination=you/baked").exit_code == 0
    folder = str(project.latest)
    assert [(first, set(places)) for first, *places in standings(client_of(project))] == [
        ("live", {"you/baked"}),
        ("live", {folder}),
        ("replaced", {folder, "you/baked"}),
    ]


def test_a_run_that_has_not_ended_says_so(project):
    project.add_clips(1)
    project.stage("download", project.recipe)
    assert "has not ended" in section(client_of(project).get("/test/runs/1").text, "run")


def test_a_browser_is_sent_to_log_in_and_back(site):
    stranger = TestClient(site[0].app, headers={"accept": "text/html"}, follow_redirects=False)
    sent_to = stranger.get("/prebake/test/runs/1").headers["location"]
    assert sent_to == "/api/v2/auth/login?next=%2Fprebake%2Ftest%2Fruns%2F1"


@pytest.mark.parametrize("path", ["/unknown/", "/unknown/runs/1", "/test/runs/9", "/test/runs/%2E%2E", "/test/a/b/c"])
def test_what_does_not_exist_is_not_found(site, path):
    page = site[0].get(path)
    assert (page.status_code, follow(site[0], page, "Datasets").status_code) == (404, 200)


def test_strangers_and_other_teams_are_refused(site):
    client, (*_, secret) = site
    assert "secret" not in client.get("/").text
    for path in ("/secret/", "/secret/runs/1", f"/secret/{secret['release']}"):
        assert client.get(path).status_code == 403
        assert TestClient(client.app).get(f"/prebake{path}").status_code == 401
    assert TestClient(client.app).get("/prebake/").status_code == 401


def test_only_reports_are_served(site, tmp_path):
    client, (_, _, preview, secret) = site
    for path in (f"/test/..%2Fsecret%2F{secret['release']}", "/%2E%2E/prebake-workspace", "/test/000009-abc"):
        assert client.get(path).status_code == 404
    page = Path(preview["report"])
    page.symlink_to(shutil.move(page, tmp_path / "outside.html"))
    assert client.get(f"/test/{preview['release']}").status_code == 404


def test_the_workspace_is_that_of_the_dags(tmp_path, monkeypatch):
    monkeypatch.setenv("PREBAKE_RECIPES", str(tmp_path))
    assert find_workspace() == tmp_path / ".prebake"
    monkeypatch.setenv("PREBAKE_WORKSPACE", str(tmp_path / "elsewhere"))
    assert find_workspace() == tmp_path / "elsewhere"
