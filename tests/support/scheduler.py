"""Airflow's real scheduler, DAG processor and API server, on loopback, serving the project's dags/."""

import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager

from support.airflow import AIRFLOW_PYTHON, query, task_states
from support.project import ROOT, wait_for

AIRFLOW = AIRFLOW_PYTHON.with_name("airflow")


class Scheduler:
    def __init__(self, folder, environment):
        self.home, self.recipes = folder / "home", folder / "recipes"
        self.recipes.mkdir()
        self.dags = shutil.copytree(ROOT / "dags", folder / "dags")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        settings = {
            "CORE__DAGS_FOLDER": self.dags,
            "CORE__LOAD_EXAMPLES": False,
            "CORE__PARALLELISM": 2,
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
            "CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{self.port}/execution/",
            "API__HOST": "127.0.0.1",
            "API__PORT": self.port,
            "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 3600,
        }
        self.environment = os.environ | environment | {f"AIRFLOW__{key}": str(value) for key, value in settings.items()}
        self.environment |= {"AIRFLOW_HOME": str(self.home), "PREBAKE_RECIPES": str(self.recipes)}

    @contextmanager
    def running(self):
        self.cli("db", "migrate")
        with ExitStack() as stack:
            for service in (["api-server"], ["dag-processor"], ["scheduler", "--skip-serve-logs"]):
                log = stack.enter_context((self.home / f"{service[0]}.log").open("w"))
                options = {"env": self.environment, "stdout": log, "stderr": log, "start_new_session": True}
                process = stack.enter_context(subprocess.Popen([AIRFLOW, *service], **options))
                stack.callback(os.killpg, process.pid, signal.SIGKILL)
            wait_for(self._answers, seconds=240)
            yield self

    def cli(self, *arguments):
        subprocess.run([AIRFLOW, *arguments], env=self.environment, check=True, capture_output=True)

    def trigger(self, name, **conf):
        """Start a run of the recipe `name`, with `name` as the run's id."""
        self.parse_until("SELECT 1 FROM serialized_dag WHERE dag_id = ?", f"prebake_{name}")
        self.cli("dags", "trigger", f"prebake_{name}", "--run-id", name, "--conf", json.dumps(conf))

    def parse_until(self, sql, *parameters):
        """Keep the DAG processor parsing until a query gives rows. At other times it leaves the cores alone."""

        def rows():
            for file in self.dags.glob("*.py"):
                file.touch()
            return query(self.home, sql, *parameters)

        return wait_for(rows)

    def finish(self, name):
        """Wait for the run's end, and return its tasks' states."""
        ended = "SELECT 1 FROM dag_run WHERE run_id = ? AND state IN ('success', 'failed')"
        wait_for(lambda: query(self.home, ended, name), seconds=900)
        return task_states(self.home, name)

    def failure(self, name, task):
        """The exception that the UI shows for a task's first attempt."""
        log = self.home / f"logs/dag_id=prebake_{name}/run_id={name}/task_id={task}"
        records = map(json.loads, next(log.rglob("attempt=1.log")).read_text().splitlines())
        return next(record["error_detail"][0]["exc_value"] for record in records if "error_detail" in record)

    def _answers(self):
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0
