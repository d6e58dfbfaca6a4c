"""Links from a task to its report, and to the Hub. Each is worked out from the run, when the task ends."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from airflow.sdk import BaseOperatorLink, conf
from airflow.sdk.execution_time.xcom import XCom

from prebake.destinations.hub import HubDestination
from prebake.errors import TerminalError
from prebake.stages.frozen import open_run
from prebake.store.run import Run

NO_LINK = ""  # Airflow shows no button


class ReportLink(BaseOperatorLink):
    name = "Report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        if not (folder := _pull(ti_key, "download", "run")):
            return NO_LINK
        run, summary = Run(Path(folder)), _pull(ti_key, "publish", "return_value")
        # Before publish there is no release to name, so the plugin finds the run's when the link is followed.
        page = summary["release"] if summary and summary["run"] == folder else f"runs/{run.sequence}"
        root = urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")
        return f"{root}/prebake/{quote(run.folder.parent.name)}/{page}"


class HubLink(BaseOperatorLink):
    """To the recipe's first Hub destination."""

    name = "Hub"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        hub = urlsplit(os.environ.get("HF_ENDPOINT") or "https://huggingface.co")
        address = hub._replace(netloc=hub.netloc.rpartition("@")[2]).geturl().rstrip("/")  # less any password
        if folder := _pull(ti_key, "download", "run"):
            with suppress(TerminalError):
                repos = (each.hub for each in open_run(Path(folder))[1].publish if isinstance(each, HubDestination))
                return next((f"{address}/datasets/{repo}" for repo in repos), NO_LINK)
        return NO_LINK


def _pull(task: Any, task_id: str, key: str) -> Any:
    return XCom.get_one(key=key, dag_id=task.dag_id, run_id=task.run_id, task_id=task_id)
