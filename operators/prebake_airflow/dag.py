"""A recipe's DAG: download → precompute (one task per shard) → merge → publish."""

from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, CronTriggerTimetable, Param, TriggerRule

from prebake.recipe import Recipe
from prebake.stages.shards import MAX_SHARDS
from prebake_airflow.operators import DownloadOperator, MergeOperator, PrecomputeOperator, PublishOperator
from prebake_airflow.settings import parallel_shards

RETRIES = {"retries": 4, "retry_delay": timedelta(seconds=10), "retry_exponential_backoff": 3.0}


def build_dag(recipe_file: Path, recipe: Recipe, **task_arguments: Any) -> DAG:
    common = {"recipe_file": str(recipe_file), **RETRIES, **task_arguments}
    with DAG(
        f"prebake_{recipe.name}",
        description=f"{', '.join(feature.label for feature in recipe.features)}, by {recipe_file.name}",
        schedule=CronTriggerTimetable(recipe.schedule, timezone="UTC") if recipe.schedule else None,
        catchup=False,  # every run converges on the sources as they are now
        max_active_runs=1,
        max_active_tasks=parallel_shards(),
        params=_trigger_form(),
        tags={"prebake"},
    ) as dag:
        download = DownloadOperator(task_id="download", **common)
        precompute = PrecomputeOperator.partial(task_id="precompute", **common).expand(shard=download.output)
        # With nothing to compute there are no shards, and Airflow marks precompute as skipped.
        merge = MergeOperator(task_id="merge", trigger_rule=TriggerRule.NONE_FAILED, **common)
        publish = PublishOperator(task_id="publish", **common)

        download >> precompute >> merge >> publish
    return dag


def _trigger_form() -> Any:
    """One field for each flag of `prebake download`."""

    def number(title: str, description: str, **limits: Any) -> Param:
        return Param(None, type=["null", "integer"], title=title, description=description, minimum=1, **limits)

    def switch(title: str, description: str) -> Param:
        return Param(False, type="boolean", title=title, description=description)

    return {
        "limit": number("Preview", "Take only this many samples, and publish nothing."),
        "shards": number("Shards", "For each feature. Leave empty to go by the amount of work.", maximum=MAX_SHARDS),
        "allow_shrink": switch("Allow shrink", "Publish even if a source loses more rows than max_shrink."),
        "retry_rejects": switch("Retry rejects", "Try the remembered rejects again."),
        "update_models": switch("Update models", "Move Hub models to their newest commit. New weights recompute all."),
    }
