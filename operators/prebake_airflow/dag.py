"""A recipe's DAG: download → precompute (one task per shard) → merge → publish.

With several rounds: download → cut → plan_measure → measure → plan_precompute → precompute → merge → publish.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, CronTriggerTimetable, TriggerRule

from prebake.recipe import Recipe
from prebake_airflow import settings
from prebake_airflow.catalogue import read_catalogue
from prebake_airflow.failures import RETRIES
from prebake_airflow.form import trigger_form
from prebake_airflow.notifying import notify_failure
from prebake_airflow.operators import (
    PLAN_PREFIX,
    DownloadOperator,
    MergeOperator,
    PlanningOperator,
    PlanRoundOperator,
    PrecomputeOperator,
    PublishOperator,
)
from prebake_airflow.releases import releases_of

NIGHTLY_PRIORITY = 100  # in the GPU pool, above a backfill's 1


def build_recipe_dags(default_folder: Path) -> list[DAG]:
    return [build_dag(path, recipe) for path, recipe in read_catalogue(default_folder).recipes.items()]


def build_dag(recipe_file: Path, recipe: Recipe, **task_arguments: Any) -> DAG:
    common = {"recipe_file": str(recipe_file), "priority_weight": NIGHTLY_PRIORITY, **RETRIES, **task_arguments}
    with DAG(
        f"prebake_{recipe.name}",
        description=f"{', '.join(feature.label for feature in recipe.features)}, by {recipe_file.name}",
        schedule=CronTriggerTimetable(recipe.schedule, timezone="UTC") if recipe.schedule else None,
        catchup=False,  # every run converges on the sources as they are now
        max_active_runs=1,
        max_active_tasks=settings.parallel_shards(),
        params=trigger_form(),
        on_failure_callback=notify_failure,
        tags={"prebake"},
    ) as dag:
        # One at a time, so that a publish finds the event of the one before.
        publisher = partial(PublishOperator, max_active_tis_per_dag=1)
        rounds = [each.name for each in recipe.rounds]
        add_stages(DownloadOperator(task_id="download", **common), rounds, publisher, **common)
    return dag


def add_stages(
    download: DownloadOperator, rounds: Sequence[str], publisher: Callable[..., PublishOperator], **common: Any
) -> tuple[Any, MergeOperator]:
    """What follows `download`, in its DAG. Returns the last round and merge."""
    common = {"weight_rule": "absolute", **common}  # or a priority would grow with the tasks downstream
    # A round with nothing to compute has no shards, and Airflow marks it as skipped.
    after_round = {"trigger_rule": TriggerRule.NONE_FAILED, **common}

    shards = _add_round(rounds[0], download, common)
    for name in rounds[1:]:
        plan = PlanRoundOperator(task_id=PLAN_PREFIX + name, **after_round)
        shards >> plan
        shards = _add_round(name, plan, common)
    merge = MergeOperator(task_id="merge", **after_round)
    publish = publisher(task_id="publish", outlets=[releases_of(download.dag_id)], **common)

    shards >> merge >> publish
    return shards, merge


def _add_round(name: str, planner: PlanningOperator, common: dict[str, Any]) -> Any:
    return PrecomputeOperator.partial(
        task_id=name,
        pool=settings.gpu_pool(),
        queue=settings.gpu_queue(),
        map_index_template="{{ task.shard_name(ti) }}",
        **common,
    ).expand(shard=planner.output)
