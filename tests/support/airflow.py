"""A project's DAG on embedded Airflow. Works from either environment, because it starts `.venv`'s Python."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing

from support.project import ROOT

AIRFLOW_PYTHON = ROOT / ".venv" / "bin" / "python"


def try_dag(project, *flags, worker_python=None, environment=None):
    environment = os.environ | {"PREBAKE_WORKER_PYTHON": str(worker_python or "")} | (environment or {})
    command = [AIRFLOW_PYTHON, "-m", "prebake_airflow", project.recipe, "--json", *map(str, flags)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def run_dag(project, *flags, **options):
    """The summary of a DAG run that must succeed."""
    finished = try_dag(project, *flags, **options)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


def query(home, sql, *parameters):
    with closing(sqlite3.connect(home / "airflow.db", timeout=30)) as database:
        return database.execute(sql, parameters).fetchall()


def task_states(home, run_id=None):
    """(state, attempts) by task, such as `precompute[1]`, in one DAG run: by default the last."""
    run_id = run_id or query(home, "SELECT run_id FROM dag_run ORDER BY id DESC")[0][0]
    rows = query(home, "SELECT task_id, map_index, state, try_number FROM task_instance WHERE run_id = ?", run_id)
    return {task + (f"[{index}]" if index >= 0 else ""): (state, tries) for task, index, state, tries in rows}
