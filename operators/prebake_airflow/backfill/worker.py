"""The worker DAG. A run is one wave of one dataset, and the last wave goes on to merge and publish."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.python import ShortCircuitOperator
from airflow.sdk import DAG, Context, TriggerRule
from airflow.sdk.exceptions import AirflowSkipException

from prebake.errors import TerminalError
from prebake.stages.dropping import drop_wave
from prebake.stages.waves import give_up_wave
from prebake.store.run import Run
from prebake_airflow import settings
from prebake_airflow.backfill import stopping
from prebake_airflow.backfill.answers import DATASETS_AT_ONCE, budget_of
from prebake_airflow.backfill.datasets import Dataset, Template
from prebake_airflow.backfill.form import wave_form
from prebake_airflow.dag import add_stages
from prebake_airflow.failures import RETRIES, failing_plainly
from prebake_airflow.operators import PLAN_PREFIX, DownloadOperator, PublishOperator, slots_flag
from prebake_airflow.runners.job import Job

WORKER_ID = "prebake-backfill-worker"  # a recipe's DAG starts with `prebake_`
PRIORITY = 1  # in the GPU pool, below every recipe's own DAG
ERROR_KEY = "error"
# As many as a recipe may have: the DAG is parsed before its recipe is known.
ROUNDS = ("round_1", "round_2", "round_3", "precompute")
TASKS = ("download", *ROUNDS, *(PLAN_PREFIX + name for name in ROUNDS[1:]), "end_wave", "merge", "publish")


def build_worker_dag(default_folder: Path) -> DAG:
    each_task: dict[str, Any] = {"priority_weight": PRIORITY, "weight_rule": "absolute", **RETRIES}
    each_task |= {"pre_execute": _stop_with_backfill, "on_failure_callback": _keep_error}
    with DAG(
        WORKER_ID,
        description="One wave of one dataset. The backfill DAG triggers it.",
        schedule=None,
        is_paused_upon_creation=False,
        max_active_runs=DATASETS_AT_ONCE,  # over all backfills, so that their downloads leave the nights some workers
        max_active_tasks=settings.parallel_shards(),
        params=wave_form(),
        tags={"prebake", "backfill"},
    ) as dag:
        stage = {"recipe_file": "backfill", **each_task}
        download = WaveDownloadOperator(task_id="download", default_folder=str(default_folder), **stage)
        precompute, merge = add_stages(download, ROUNDS, WavePublishOperator, **stage)
        end_wave = ShortCircuitOperator(
            task_id="end_wave", python_callable=_end_wave, trigger_rule=TriggerRule.NONE_FAILED, **each_task
        )
        precompute >> end_wave >> merge
    return dag


class WaveDownloadOperator(DownloadOperator):
    """Writes its own recipe from the form's values. It is never told a recipe's path."""

    def __init__(self, *, default_folder: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.default_folder = default_folder

    def job(self, context: Context) -> Job:
        params = context["params"]
        template = Template.named(params["template"], Path(self.default_folder))
        dataset, budget = Dataset.parse(params["dataset"]), budget_of(params)
        template.write_recipe(dataset)
        self.recipe_file = str(template.recipe_file(dataset))
        no_flags: Context = {**context, "params": {}}  # a run's conf can add any key to its params
        arguments = ["download", self.recipe_file, f"--workspace={template.workspace}", f"--disk-budget={budget}"]
        return replace(super().job(no_flags), arguments=[*arguments, *slots_flag()], workspace=template.workspace)

    def finish(self, result: dict[str, Any], context: Context) -> list[int]:
        shards = super().finish(result, context)
        stopping.require_no_rollback(Run(Path(result["run"])), context)
        return shards


class WavePublishOperator(PublishOperator):
    def run_job(self, job: Job, context: Context) -> dict[str, Any]:
        with stopping.watching(context, self.on_kill):  # an upload may take hours
            return super().run_job(job, context)


def _stop_with_backfill(context: Context) -> None:
    """The rounds are skipped, so that `end_wave` comes once no shard reads the media, and drops it."""
    if not stopping.is_stopped(context):
        return
    task, log = context["ti"], context["task"].log
    log.info("::endgroup::")  # Airflow folds away what this hook logs
    if task.task_id.removeprefix(PLAN_PREFIX) in ROUNDS:
        log.warning(stopping.STOPPED)
        raise AirflowSkipException
    if task.task_id == "end_wave":
        give_up_wave(Run(Path(task.xcom_pull("download", key="run"))))
    with failing_plainly(log):
        raise TerminalError(f"{stopping.STOPPED} To go on, clear the dataset's task in the backfill's run.")


def _end_wave(ti: Any) -> bool:
    """Drop the wave's media. False skips merge and publish."""
    run = Run(Path(ti.xcom_pull("download", key="run")))
    drop_wave(run)
    return not run.plan.partial


def _keep_error(context: Context) -> None:
    """For the backfill's own log, so that nobody has to find the wave that failed."""
    context["ti"].xcom_push(ERROR_KEY, str(context.get("exception") or "")[:2000])
