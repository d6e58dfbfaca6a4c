"""The maintenance DAGs: `prebake gc` on the recipes' workspace, every week or just once."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Context, CronTriggerTimetable, Param
from airflow.sdk.exceptions import AirflowSkipException

from prebake.store.workspace import WORKSPACE_FILE, Workspace, workspace_for
from prebake.upkeep.gc.releases import folder_destinations
from prebake.upkeep.gc.sweep import Policy
from prebake_airflow.catalogue import recipes_folder
from prebake_airflow.failures import RETRIES
from prebake_airflow.notifying import notify_failure
from prebake_airflow.runners.job import Job
from prebake_airflow.stage import StageOperator

WEEKLY = "0 5 * * 0"
ONCE_ID = "prebake-gc-once"
_FIELDS: dict[str, dict[str, Any]] = {
    "keep": {"type": "integer", "minimum": 1, "description": "How many of each recipe's newest releases stay."},
    "grace_days": {"type": "number", "minimum": 0, "description": "Whatever was in use this recently stays."},
    "prune_cache": {"type": "boolean", "description": "Also remove computed rows that no kept run needs."},
    "abandoned": {"type": "boolean", "description": "Also remove unfinished runs that a later run has overtaken."},
    "dry_run": {"type": "boolean", "description": "Say in the log what would go, and remove nothing."},
}


class GcOperator(StageOperator):
    def job(self, context: Context) -> Job:
        workspace = Workspace(workspace_for(self.recipe_path(context)))
        if not (workspace.root / WORKSPACE_FILE).exists():
            raise AirflowSkipException(f"No recipe has run in {workspace.root} yet.")
        chosen = {f"--{name.replace('_', '-')}": context["params"][name] for name in _FIELDS}
        flags = [flag if value is True else f"{flag}={value}" for flag, value in chosen.items() if value is not False]
        folders = [each.path for recipe in workspace.recipes() for each in folder_destinations(workspace, recipe)]
        return Job(["gc", f"--workspace={workspace.root}", "--json", *flags], workspace.root, writes=folders)


def build_maintenance_dag(default_folder: Path, schedule: str = WEEKLY, **policy: Any) -> DAG:
    """And its twin with no schedule. `policy` sets the forms' defaults, which scheduled runs use: `keep=5`, say.

    Airflow runs no paused DAG, so its form turns on the DAG that it triggers, and with that the schedule.
    """
    _build_dag(ONCE_ID, default_folder, policy, is_paused_upon_creation=False)
    when = "every week" if schedule == WEEKLY else "on a schedule"
    return _build_dag(
        "prebake-gc",
        default_folder,
        policy,
        section=f"Triggering this also turns on deletion {when}. For one time only, use {ONCE_ID}",
        dag_display_name=f"prebake-gc (deletes {when})",  # which the form's `Unpause` box shows
        schedule=CronTriggerTimetable(schedule, timezone="UTC"),
        is_paused_upon_creation=True,
    )


def _build_dag(dag_id: str, default_folder: Path, policy: dict[str, Any], section: str = "", **settings: Any) -> DAG:
    heading: dict[str, Any] = {"section": section} if section else {}
    with DAG(
        dag_id,  # no recipe's DAG starts with `prebake-`
        description="Removes old releases and runs, and what only they needed",
        catchup=False,
        max_active_runs=1,
        params={
            name: Param(default, title=name.replace("_", " ").capitalize(), **_FIELDS[name], **heading)
            for name, default in asdict(Policy(**policy)).items()
        },
        on_failure_callback=notify_failure,
        tags={"prebake"},
        **settings,
    ) as dag:
        # Only the folder of this file counts: the workspace is beside the recipes, unless a variable names it.
        GcOperator(task_id="gc", recipe_file=str(recipes_folder(default_folder) / "all"), **RETRIES)
    return dag
