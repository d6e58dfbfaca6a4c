"""The DAG that gives a rollback its Asset event. `prebake rollback` knows no Airflow, and only leaves a note."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Asset, AssetWatcher, BaseOperator, Context
from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from prebake.errors import TerminalError
from prebake.store.run import Published
from prebake.store.workspace import Rollback, Workspace
from prebake_airflow.catalogue import recipes_workspace
from prebake_airflow.failures import RETRIES
from prebake_airflow.notifying import notify_failure
from prebake_airflow.releases import announce, releases_of

DAG_ID = "prebake-rollbacks"  # no recipe's DAG can have this name
POLL_SECONDS = 5


def build_rollbacks_dag(default_folder: Path) -> DAG:
    workspace = str(recipes_workspace(default_folder))
    with DAG(
        DAG_ID,
        description="Gives each rollback its Asset event. It starts by itself",
        schedule=[Asset(DAG_ID, watchers=[AssetWatcher(DAG_ID, RollbackTrigger(workspace))])],
        max_active_runs=1,
        is_paused_upon_creation=False,
        on_failure_callback=notify_failure,
        tags={"prebake"},
    ) as dag:
        AnnounceOperator(task_id="announce", workspace=workspace, outlets=[releases_of(DAG_ID)], **RETRIES)
    return dag


class RollbackTrigger(BaseEventTrigger):
    """It remembers nothing over a restart, and so finds the rollbacks that were made while Airflow was down."""

    def __init__(self, workspace: str) -> None:
        super().__init__()
        self.workspace = workspace

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {"workspace": self.workspace}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        seen: dict[str, Rollback] = {}
        while True:
            found = await asyncio.to_thread(standing_rollbacks, Workspace(Path(self.workspace)))
            if new := {recipe: each.release for recipe, each in found.items() if seen.get(recipe) != each}:
                yield TriggerEvent(new)
            seen = found
            await asyncio.sleep(POLL_SECONDS)


class AnnounceOperator(BaseOperator):
    def __init__(self, *, workspace: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.workspace = workspace

    def execute(self, context: Context) -> None:
        for recipe, rollback in standing_rollbacks(Workspace(Path(self.workspace))).items():
            announce(recipe, rollback.model_dump() | {"computed": 0}, context)


def standing_rollbacks(workspace: Workspace) -> dict[str, Rollback]:
    """By recipe: its last rollback, unless a later run has published."""
    found = {}
    for recipe in workspace.recipes():
        with suppress(FileNotFoundError, TerminalError):  # none, or damaged: then the next night announces
            rollback = Rollback.read(workspace.rollback_file(recipe))
            if not _published_after(workspace, recipe, rollback.sequence):
                found[recipe] = rollback
    return found


def _published_after(workspace: Workspace, recipe: str, sequence: int) -> bool:
    later = takewhile(lambda run: run.sequence > sequence, workspace.runs(recipe))
    return any(Published.read(run.published_file).destinations for run in later if run.published_file.exists())
