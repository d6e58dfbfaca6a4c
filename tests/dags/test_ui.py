"""`prebake ui`, from an installed wheel."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from itertools import takewhile

import psutil
import pytest
from playwright.sync_api import expect

from support.browsing import follow_report_link, walk_through_the_frame
from support.project import ROOT, free_port, invoke, wait_for
from support.site import Site


def test_recipes_must_be_a_folder(project):
    result = invoke("ui", project.recipe)
    assert result.exit_code == 65
    assert "recipe.yaml is not a folder" in result.stderr


@pytest.fixture
def installed(tmp_path):
    """The environment in which `prebake` is the wheel's."""
    uv, wheel, target = ROOT / ".venv" / "bin" / "uv", tmp_path / "wheel", tmp_path / "installed"
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", wheel, ROOT], check=True)
    install = ["pip", "install", "--quiet", "--no-deps", "--python", sys.executable, "--target", target]
    subprocess.run([uv, *install, *wheel.glob("*.whl")], check=True)
    return os.environ | {"PYTHONPATH": f"{target}:{os.environ['PYTHONPATH']}"}


def check_events(site, project, run):
    """A release has one event, however often it is found in place, and so has a rollback."""
    run.clear("publish")
    assert run.finish()["publish"] == ("success", 2)
    [first] = site.asset_events("prebake_test")
    project.add_clips(1, start=3)
    project.run()
    assert invoke("rollback", project.recipe, first["release"]).exit_code == 0
    events = wait_for(lambda: site.asset_events("prebake-rollbacks"), seconds=300, every=1)
    assert events == [first | {"release": project.latest.resolve().name, "computed": 0}]


def check_backfill_marked_failed(site, project):
    (hold := project.root / "hold").touch()
    project.configure(features=[{"kind": "loudness", "gain": 2, "hold": hold}])
    source, tokens = shutil.copytree(project.clips, project.root / "data" / "new"), project.root / "out" / "new"
    empty = {"logical_date": None, "conf": {"datasets": []}}
    form = f"{site.address}/api/v2/dags/prebake_backfill/dagRuns"
    assert site.http.post(form, json=empty, headers=site.signed).status_code == 400
    backfill = site.trigger("prebake_backfill", datasets=[f"{source} -> {tokens}"])
    [wave] = site.runs("prebake-backfill-worker")
    wait_for(lambda: wave.tasks()["download"]["state"] == "success", seconds=300, every=1)
    site.api(backfill.path, {"state": "failed"}, "PATCH")
    hold.unlink()
    assert wave.finish()["end_wave"] == ("failed", 1)
    assert not (tokens / "latest").exists()
    assert "publishes nothing" in wave.log("end_wave")
    assert "error_detail" not in wave.log("end_wave")  # a traceback


@pytest.mark.slow
def test_it_serves_the_dags_and_reports_on_loopback_and_leaves_nothing_running(project, installed):
    project.add_clips(3)
    command = [sys.executable, "-m", "prebake", "ui", f"--port={(port := free_port())}"]
    with subprocess.Popen(command, cwd=project.root, env=installed, stdout=subprocess.PIPE, text=True) as server:
        try:
            site = Site("".join(takewhile(lambda line: "Ctrl-C" not in line, server.stdout)))
            run = site.trigger("prebake_test")
            assert set(run.finish().values()) == {("success", 1)}
            assert len(project.rows()) == 3
            dags = {each["dag_id"]: each["fileloc"] for each in site.api("dags")["dags"]}
            assert {"prebake_backfill", "prebake-gc"} < dags.keys()
            assert all("/installed/" in file for file in dags.values())
            report = f"{site.address}/prebake/test/{project.latest.resolve().name}"
            assert site.http.get(report).status_code == 401
            assert site.http.get(report, headers={"Authorization": "Bearer made-up"}).status_code == 403
            for task in ("download", "publish"):
                links = site.api(f"{run.path}/taskInstances/{task}/links")["extra_links"]
                opened = site.http.get(site.address + links["Report"], headers=site.signed)
                assert (opened.status_code, opened.url, bool(links["Hub"])) == (200, report, False)
            check_events(site, project, run)
            check_backfill_marked_failed(site, project)

            shutil.rmtree(project.clips)
            failed = site.trigger("prebake_test")
            assert failed.finish()["download"] == ("failed", 1)
            with site.browser(report) as page:
                expect(page.locator("#samples audio").last).to_have_js_property("readyState", 4)
                follow_report_link(page, failed, "download")
                expect(page.locator("#failure .message")).to_contain_text(str(project.clips))
                walk_through_the_frame(page, "test", "download")

            services = psutil.Process(server.pid).children(recursive=True)
            pids = {each.pid for each in services}
            ports = {each.laddr for each in psutil.net_connections() if each.pid in pids and each.status == "LISTEN"}
            assert ports == {("127.0.0.1", port)}
            second = subprocess.run(command, cwd=project.root, env=installed, capture_output=True, text=True)
            assert (second.returncode, "already running" in second.stderr) == (65, True)
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0
    with socket.socket() as client:
        assert client.connect_ex(("127.0.0.1", port))
    assert [each for each in psutil.wait_procs(services, 20)[1] if each.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.slow
def test_a_task_links_to_the_hub_without_the_endpoint_s_password(project, hub, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(project.root / "airflow"))
    from prebake_airflow import links

    project.configure(publish=[{"path": "out"}, {"hub": "you/baked"}]).add_clips(1)
    run = project.stage("download", project.recipe)["run"]
    monkeypatch.setattr(links, "_pull", lambda *_: run)
    monkeypatch.setenv("HF_ENDPOINT", "http://ada:made-up@127.0.0.1:9/")
    assert links.HubLink().get_link(None, ti_key=None) == "http://127.0.0.1:9/datasets/you/baked"
