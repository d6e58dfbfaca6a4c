"""The backfill DAG: plan → dataset (one task for each, which triggers its waves) → recipes → verdict."""

import secrets
from functools import partial
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, BaseOperator, Context, TriggerRule

from prebake.console import count
from prebake.errors import TerminalError
from prebake.stages.waves import give_up_wave
from prebake.store.run import Run
from prebake_airflow.advice import in_browser
from prebake_airflow.backfill import answers, form, stopping, worker
from prebake_airflow.backfill.datasets import Dataset, Template
from prebake_airflow.failures import RETRIES, failing_plainly
from prebake_airflow.notifying import notify_failure

POLL_SECONDS = 5
_NEW_FORM = "A run keeps what its form was given. To correct that, trigger the form again: nothing is computed twice."


def build_launcher_dag(dag_id: str, templates: list[str], default_folder: Path) -> DAG:
    with DAG(
        dag_id,
        description="Give new datasets the features of a recipe, under a disk budget.",
        schedule=None,
        is_paused_upon_creation=False,
        params=form.backfill_form(templates),
        default_args=RETRIES,  # for a worker that dies; a dataset that has failed is not retried
        on_failure_callback=notify_failure,
        tags={"prebake", "backfill"},
    ) as dag:
        plan = PlanOperator(task_id="plan", default_folder=str(default_folder))
        datasets = DatasetOperator.partial(
            task_id="dataset",
            default_folder=str(default_folder),
            max_active_tis_per_dagrun=answers.DATASETS_AT_ONCE,
            map_index_template="{{ task.line(params)[:200] }}",
        ).expand(position=plan.output)
        recipes = RecipesOperator(task_id="recipes", trigger_rule=TriggerRule.ALL_DONE)
        # A run takes the state of its last task, and `recipes` succeeds even if a dataset did not.
        verdict = EmptyOperator(task_id="verdict")

        datasets >> recipes >> verdict
        datasets >> verdict
    return dag


class PlanOperator(BaseOperator):
    """Its result is the positions of the lines: Airflow may render what it maps over, and lines are users' text."""

    def __init__(self, *, default_folder: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.default_folder = default_folder

    def execute(self, context: Context) -> list[int]:
        params = context["params"]
        with failing_plainly(self.log, lambda message: [message, _NEW_FORM]):
            Template.named(params["template"], Path(self.default_folder))
            answers.budget_of(params)
            answers.check_lines(lines := answers.lines_of(params))
        return list(range(len(lines)))


class DatasetOperator(TriggerDagRunOperator):
    """Triggers waves until one publishes. While a wave runs it is deferred, and holds no worker."""

    template_fields = ()

    def __init__(self, *, position: int, default_folder: str, **kwargs: Any) -> None:
        fixed: dict[str, Any] = {
            "trigger_dag_id": worker.WORKER_ID,
            "logical_date": None,
            "wait_for_completion": True,
            "deferrable": True,
            "poke_interval": POLL_SECONDS,
            "openlineage_inject_parent_info": False,
        }
        super().__init__(**(fixed | kwargs))
        self.position = position
        self.default_folder = default_folder

    def line(self, params: Any) -> str:
        return answers.lines_of(params)[self.position]

    def execute(self, context: Context) -> None:
        params = context["params"]
        with failing_plainly(self.log, lambda message: [message, _NEW_FORM]):
            Dataset.parse(self.line(params)).check_folders()
            self._trigger_wave(1, context)

    def execute_complete(self, context: Context, event: tuple[str, dict[str, Any]]) -> dict[str, Any] | None:
        [run_id], params, task = event[1]["run_ids"], context["params"], context["ti"]
        of_wave = partial(task.xcom_pull, dag_id=worker.WORKER_ID, run_id=run_id)
        with failing_plainly(self.log, lambda message: [message, *_after_wave(run_id)]):
            if event[1].get(run_id) != "success":
                cause = next(filter(None, of_wave(list(worker.TASKS), key=worker.ERROR_KEY)), "A wave failed.")
                if folder := of_wave("download", key="run", map_indexes=-1):
                    give_up_wave(Run(Path(folder)))  # the next dataset takes over its share of the budget
                    cause = in_browser(cause, Run(Path(folder)))
                raise TerminalError(f"{self.line(params)}: {cause}")
            if not (summary := of_wave("publish", map_indexes=-1)):
                self._trigger_wave(int(run_id.rpartition("__wave")[2].partition("_")[0]) + 1, context)
                return None
            if not summary["published"]:
                raise TerminalError(
                    f"{self.line(params)}: not published, because a rollback or a later run reached the destination "
                    "first. To publish over that, trigger the form again."
                )
            file = self._recipe_file(params)
        return {**summary, "dataset": self.line(params), "recipe_file": str(file), "recipe": file.read_text()}

    def _trigger_wave(self, number: int, context: Context) -> None:
        params = context["params"]
        # Random, so that a cleared task starts new waves. They skip what earlier ones computed.
        self.trigger_run_id = f"{self._recipe_file(params).stem}__wave{number}__{secrets.token_hex(3)}"
        self.conf = {
            "template": params["template"],
            "dataset": self.line(params),
            "disk_budget": str(answers.budget_for_each(params)),
            "backfill": stopping.origin_of(context),
        }
        context["ti"].xcom_push(stopping.WAVE_KEY, self.trigger_run_id)
        super().execute(context)

    def _recipe_file(self, params: Any) -> Path:
        template = Template.named(params["template"], Path(self.default_folder))
        return template.recipe_file(Dataset.parse(self.line(params)))


def _after_wave(run_id: str) -> list[str]:
    return [
        f"The wave is the run {run_id} of {worker.WORKER_ID}, whose failed task links to its page.",
        "If the line or the disk budget must change, trigger the form again, because a run keeps what its form was "
        "given. If you mend the data, the template or the token, clear this task. Nothing is computed twice.",
    ]


class RecipesOperator(BaseOperator):
    """Its log and its result have the nightly recipe of each dataset that was published."""

    def execute(self, context: Context) -> dict[str, str]:
        lines = answers.lines_of(context["params"])
        results = (context["ti"].xcom_pull("dataset", map_indexes=position) for position in range(len(lines)))
        done = {result["dataset"]: result for result in results if result}
        for line, result in done.items():
            self.log.info(
                "%s: %s, %s rejected. To refresh it every night, copy %s to the recipes folder. It reads:\n%s",
                *(line, count(result["rows"], "row"), result["rejected"], result["recipe_file"], result["recipe"]),
            )
        for line in (line for line in lines if line not in done):
            self.log.warning("%s: not published. The log of its task says why.", line)
        return {Path(result["recipe_file"]).name: result["recipe"] for result in done.values()}
