"""A recipe's DAG: download → precompute (one task per shard) → merge → publish."""

from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, CronTriggerTimetable, TriggerRule

from prebake.recipe import Recipe
from prebake_airflow import settings
from prebake_airflow.catalogue import read_catalogue
from prebake_airflow.form import trigger_form
from prebake_airflow.notifying import notify_failure
from prebake_airflow.operators import DownloadOperator, MergeOperator, PrecomputeOperator, PublishOperator
from prebake_airflow.releases import releases_of

RETRIES: dict[str, Any] = {"retries": 4, "retry_delay": timedelta(seconds=10), "retry_exponential_backoff": 3.0}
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
        add_stages(DownloadOperator(task_id="download", **common), **common)
    return dag


def add_stages(download: DownloadOperator, **common: Any) -> tuple[Any, MergeOperator, PublishOperator]:
    """The three stages that follow `download`, in its DAG."""
    common = {"weight_rule": "absolute", **common}  # or a priority would grow with the tasks downstream
    precompute = PrecomputeOperator.partial(
        task_id="precompute",
        pool=settings.gpu_pool(),
        queue=settings.gpu_queue(),
        map_index_template="{{ task.shard_name(ti) }}",
        **common,
    ).expand(shard=download.output)
    # With nothing to compute there are no shards, and Airflow marks precompute as skipped.
    merge = MergeOperator(task_id="merge", trigger_rule=TriggerRule.NONE_FAILED, **common)
    publish = PublishOperator(task_id="publish", outlets=[releases_of(download.dag_id)], **common)

    download >> precompute >> merge >> publish
    return precompute, merge, publish
