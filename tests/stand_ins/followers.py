"""What a team puts beside prebake's Airflow DAG files: a training DAG that follows a dataset, and a notifier."""

import os
from pathlib import Path

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, BaseNotifier

with DAG("train", schedule=[Asset("prebake/nightly")], is_paused_upon_creation=False):
    EmptyOperator(task_id="train")


class FileNotifier(BaseNotifier):
    template_fields = ("text",)

    def __init__(self, text):
        super().__init__()
        self.text = text

    def notify(self, context):
        with Path(os.environ["AIRFLOW__LOGGING__BASE_LOG_FOLDER"], "notified").open("a") as file:
            print(self.text, file=file)


on_failure = FileNotifier("{{ dag.dag_id }} failed")
