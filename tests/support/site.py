"""A running Airflow as its users reach it: through the REST API, and through a browser."""

import re
import shutil
from contextlib import contextmanager
from urllib.parse import quote

import pytest
import requests

from support.project import wait_for


class Site:
    def __init__(self, printed):
        """From what `make up` or `prebake ui` printed."""
        self.address = re.search(r"Airflow is at (\S+)", printed)[1]
        self.password = re.search(r"Log in as admin, with (\S+)", printed)[1]
        self.http = requests.Session()
        self.http.trust_env = False
        reply = self.http.post(f"{self.address}/auth/token", json={"username": "admin", "password": self.password})
        self.signed = {"Authorization": f"Bearer {reply.json()['access_token']}"}

    def api(self, path, body=None, method=None, **query):
        method = method or ("GET" if body is None else "POST")
        reply = self.http.request(method, f"{self.address}/api/v2/{path}", json=body, params=query, headers=self.signed)
        assert reply.ok, reply.text
        return reply.json() if reply.content else None

    def wait_for_dag(self, dag):
        wait_for(lambda: dag in [each["dag_id"] for each in self.api("dags")["dags"]], seconds=300, every=1)

    def unpause(self, dag):
        self.wait_for_dag(dag)
        self.api(f"dags/{dag}", {"is_paused": False}, "PATCH", update_mask="is_paused")

    def trigger(self, dag, **conf):
        self.unpause(dag)
        return DagRun(self, dag, self.api(f"dags/{dag}/dagRuns", {"logical_date": None, "conf": conf})["dag_run_id"])

    def runs(self, dag, at_least=1):
        def listed():
            found = self.api(f"dags/{dag}/dagRuns")["dag_runs"]
            return len(found) >= at_least and [DagRun(self, dag, each["dag_run_id"]) for each in found]

        return wait_for(listed, seconds=300, every=1)

    def asset_events(self, dag):
        return [each["extra"] for each in self.api("assets/events", source_dag_id=dag)["asset_events"]]

    @contextmanager
    def browser(self, path="/"):
        """A page of headless Chromium that has asked for `path`, and logged in on its way there."""
        from playwright.sync_api import sync_playwright

        if not (chromium := shutil.which("chromium")):
            pytest.skip("needs chromium")
        with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
            laptop = {"width": 1280, "height": 800}
            page = browser.new_context(base_url=self.address, viewport=laptop, reduced_motion="reduce").new_page()
            page.context.set_default_timeout(120_000)
            page.goto(path)
            page.fill("[name=username]", "admin")
            page.fill("[name=password]", self.password)
            page.click("[type=submit]")
            page.wait_for_url(path)
            yield page


class DagRun:
    def __init__(self, site, dag, run_id):
        self.site, self.dag, self.id = site, dag, run_id
        self.path = f"dags/{dag}/dagRuns/{quote(run_id)}"

    def tasks(self):
        """By name, such as `precompute[1]`."""
        found = self.site.api(f"{self.path}/taskInstances")["task_instances"]
        return {each["task_id"] + f"[{each['map_index']}]" * (each["map_index"] >= 0): each for each in found}

    def finish(self):
        """Wait for the end, and return each task's state and attempts."""
        wait_for(lambda: self.site.api(self.path)["state"] in ("success", "failed"), seconds=900, every=1)
        return {name: (each["state"], each["try_number"]) for name, each in self.tasks().items()}

    def clear(self, task):
        body = {"dry_run": False, "only_failed": False, "dag_run_id": self.id, "task_ids": [task]}
        self.site.api(f"dags/{self.dag}/clearTaskInstances", body | {"include_downstream": True})

    def log(self, task, map_index=-1):
        return str(self.site.api(f"{self.path}/taskInstances/{task}/logs/1", map_index=map_index)["content"])
