"""Links from a task to its run's page, and to the Hub. Each is worked out from the run, when the task ends."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from airflow.sdk import BaseOperatorLink, conf
from airflow.sdk._shared.secrets_masker import redact
from airflow.sdk.exceptions import AirflowSkipException, AirflowTaskTimeout
from airflow.sdk.execution_time.xcom import XCom

from prebake.destinations.hub import HubDestination
from prebake.errors import TerminalError
from prebake.stages.frozen import open_run
from prebake.store.digests import digest_of_values
from prebake.store.failures import AirflowTask, Failure, Failures
from prebake.store.run import Run
from prebake.store.workspace import Workspace, workspace_for

NO_LINK = ""  # Airflow shows no button


class ReportLink(BaseOperatorLink):
    """To the run, whatever becomes of it. The plugin finds its release or its failure when the link is followed."""

    name = "Report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        if not (failures := _failures_of(operator, ti_key)):
            return NO_LINK
        root = urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")
        return f"{root}/prebake/{quote(failures.recipe)}/runs/{failures.key}"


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


@contextmanager
def shown_in_report(operator: Any, instance: Any) -> Iterator[None]:
    """Keep a task's error for its Report link, until a later try succeeds. The stage may be dead, or never begun."""
    task = AirflowTask(dag_id=instance.dag_id, run_id=instance.run_id, map_index=instance.map_index)
    try:
        yield
    except AirflowSkipException:
        raise
    except (Exception, AirflowTaskTimeout) as error:
        if failures := _failures_of(operator, instance):
            failure = Failure.of(error, instance.task_id, task)
            failures.record(failure.model_copy(update={"message": redact(failure.message)}))
        raise
    if instance.try_number > 1:
        for failures in filter(None, (_failures_of(operator, instance), _of_download(operator, instance))):
            failures.forget(instance.task_id, task)


def _failures_of(operator: Any, task: Any) -> Failures | None:
    folder = _pull(task, "download", "run")
    return Failures.of(Run(Path(folder))) if folder else _of_download(operator, task)


def _of_download(operator: Any, task: Any) -> Failures | None:
    """For a download that has named no run. None if its line of a backfill has not even become a recipe."""
    recipe_file, key = Path(operator.recipe_file), f"download-{digest_of_values(task.dag_id, task.run_id)[:12]}"
    if task.dag_id.startswith("prebake_"):  # the file may no longer parse
        return Failures(Workspace(workspace_for(recipe_file)), task.dag_id.removeprefix("prebake_"), key)
    # A backfill writes <workspace>/backfills/<name>.yaml.
    return Failures(Workspace(recipe_file.parents[1]), recipe_file.stem, key) if recipe_file.is_absolute() else None


def _pull(task: Any, task_id: str, key: str) -> Any:
    return XCom.get_one(key=key, dag_id=task.dag_id, run_id=task.run_id, task_id=task_id)
