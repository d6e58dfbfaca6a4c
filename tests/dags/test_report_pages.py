"""The plugin's routes. Airflow's own login is in test_report_ui.py."""

import shutil
from pathlib import Path

import pytest
from fastapi import HTTPException, Request
from fastapi.testclient import TestClient

from prebake_ui.pages import create_app, find_workspace
from support.project import Project


def authorise(request: Request):
    if "may-read" not in request.headers:
        raise HTTPException(401)
    return lambda dataset: dataset in request.headers["may-read"].split()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("site"))
    project.add_clips(2)
    runs = [project.run(), project.run(), project.run("--limit=1"), project.configure(name="secret", publish=[]).run()]
    return TestClient(create_app(project.workspace, authorise), headers={"may-read": "test .."}), runs


def test_pages_lead_from_datasets_to_releases_to_a_report(site):
    client, (published, _, preview, _) = site
    datasets, releases = client.get("/").text, client.get("/test/").text
    assert f'href="./test/{published["release"]}"' in datasets
    assert preview["release"] not in datasets
    assert releases.index(preview["release"]) < releases.index(published["release"])
    page = client.get(f"/test/{published['release']}")
    assert page.content == Path(published["report"]).read_bytes()
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    assert client.get("/test/runs/1").url == page.url
    assert client.get("/test/runs/2").text == releases


def test_strangers_and_other_teams_are_refused(site):
    client, (*_, secret) = site
    assert "secret" not in client.get("/").text
    for path in ("/secret/", "/secret/runs/1", f"/secret/{secret['release']}"):
        assert client.get(path).status_code == 403
        assert TestClient(client.app).get(path).status_code == 401
    assert TestClient(client.app).get("/").status_code == 401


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
