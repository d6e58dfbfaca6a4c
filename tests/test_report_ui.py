"""The plugin in Airflow's real API server, seen through Chromium."""

import json
import os
import signal
import socket
import subprocess
from contextlib import suppress

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from support.airflow import AIRFLOW_PYTHON, run_dag
from support.project import wait_for

pytestmark = pytest.mark.docker

PASSWORD = "made-up-for-this-test"


@pytest.fixture
def airflow(project):
    """The address of a server on the database of an embedded run, and that run's summary."""
    project.add_clips(2)
    summary, home = run_dag(project), project.workspace / "airflow"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"http://127.0.0.1:{(port := probe.getsockname()[1])}"
    (home / "simple_auth_manager_passwords.json.generated").write_text(json.dumps({"ada": PASSWORD}))
    environment = os.environ | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "ada:viewer",
        "PREBAKE_RECIPES": str(project.root),
    }
    command = [AIRFLOW_PYTHON.with_name("airflow"), "api-server", "--host=127.0.0.1", f"--port={port}"]

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"{address}/api/v2/version", timeout=60).is_success

    with subprocess.Popen(command, env=environment, start_new_session=True) as server:
        try:
            wait_for(answers, seconds=240)
            yield address, summary
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def test_a_user_reaches_a_report_from_the_menu_and_from_a_task(airflow):
    address, summary = airflow
    report = f"/prebake/test/{summary['release']}"
    for path in ("/prebake/", "/prebake/test/", report):
        assert httpx.get(address + path, timeout=60).status_code == 401
    assert httpx.get(address + report, headers={"Authorization": "Bearer made-up"}).status_code == 403

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path="/usr/bin/chromium").new_page()
        page.set_default_timeout(120_000)
        page.goto(address)
        page.locator("[name=username]").fill("ada")
        page.locator("[name=password]").fill(PASSWORD)
        page.locator("[type=submit]").click()
        page.get_by_role("link", name="Datasets").click()
        frame = page.frame_locator("iframe")
        frame.get_by_role("link", name=summary["release"]).click()
        expect(frame.locator("#samples")).to_contain_text("clips/00.wav")
        expect(frame.locator("audio").first).to_have_js_property("readyState", 4)

        runs = f"{address}/api/v2/dags/prebake_test/dagRuns"
        [run] = page.request.get(runs).json()["dag_runs"]
        for task in ("download", "publish"):
            links = page.request.get(f"{runs}/{run['dag_run_id']}/taskInstances/{task}/links").json()["extra_links"]
            assert not links["Hub"]
            assert page.request.get(address + links["Report"]).url == address + report


def test_a_task_links_to_the_hub_without_the_endpoint_s_password(project, hub, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(project.root / "airflow"))
    from prebake_airflow import links

    project.configure(publish=[{"path": "out"}, {"hub": "you/baked"}]).add_clips(1)
    run = project.stage("download", project.recipe)["run"]
    monkeypatch.setattr(links, "_pull", lambda *_: run)
    monkeypatch.setenv("HF_ENDPOINT", "http://ada:made-up@127.0.0.1:9/")
    assert links.HubLink().get_link(None, ti_key=None) == "http://127.0.0.1:9/datasets/you/baked"
