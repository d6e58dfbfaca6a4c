"""One run of a recipe's DAG on an Airflow of its own: SQLite, no server, and all of it in the workspace."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any

from prebake.console import log
from prebake.errors import TerminalError, TransientError
from prebake.stages.publish import Summary
from prebake.store import atomic
from prebake.store.run import RunOptions
from prebake.store.workspace import Workspace
from prebake_airflow.catalogue import load_scheduled_recipe

_DAG_FILE = b'''"""Written by prebake for embedded Airflow: the DAG of the recipe being run."""
import os
from pathlib import Path

from prebake.recipe import load_recipe
from prebake_airflow.dag import build_dag

path = Path(os.environ["_PREBAKE_RECIPE"])
dag = build_dag(path, load_recipe(path))
'''


def run_embedded(recipe_file: Path, workspace: Path, options: RunOptions) -> Summary:
    """Call this before anything imports Airflow, which reads its settings once."""
    recipe_file = Path(os.path.abspath(recipe_file))
    recipe = load_scheduled_recipe(recipe_file)
    home = Workspace.open(workspace).root / "airflow"
    _configure(home, recipe_file)
    log.info("Running prebake_%s on embedded Airflow, whose log is %s", recipe.name, home / "airflow.log")
    errors: list[BaseException] = []

    with atomic.locked(home / ".lock"), _output_to(home / "airflow.log") as terminal:
        from airflow.sdk.exceptions import AirflowFailException

        from prebake_airflow.dag import build_dag

        def announce_retry(context: Any) -> None:
            os.write(terminal, f"Warning: {context['ti'].task_id} will be retried: {context['exception']}\n".encode())

        _migrate(home)
        run = build_dag(
            recipe_file,
            recipe,
            terminal=terminal,
            retries=2,  # someone is waiting
            retry_delay=timedelta(seconds=2),
            on_retry_callback=announce_retry,
            on_failure_callback=lambda context: errors.append(context["exception"]),
        ).test(run_conf=options.model_dump())
        summary = run.get_task_instance("publish").xcom_pull("publish")

    if summary:
        return Summary(**summary)
    if errors and isinstance(errors[0], AirflowFailException):
        raise TerminalError(errors[0])
    raise TransientError(errors[0] if errors else f"The DAG failed. See {home / 'airflow.log'}.")


def _configure(home: Path, recipe_file: Path) -> None:
    atomic.write_bytes(home / "dags" / "recipe.py", _DAG_FILE)
    # Another Airflow's settings would point this one at that one's database. Connections are welcome.
    for name in [name for name in os.environ if name.startswith("AIRFLOW__") or name == "AIRFLOW_CONFIG"]:
        del os.environ[name]
    os.environ |= {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "PREBAKE_WORKSPACE": str(home.parent),
        "PREBAKE_RUNNER": os.environ.get("PREBAKE_RUNNER") or "process",
        "_PREBAKE_RECIPE": str(recipe_file),
    }


def _migrate(home: Path) -> None:
    from airflow.utils.db import upgradedb

    marker = home / f"migrated-{version('apache-airflow-core')}"
    if not (marker.exists() and (home / "airflow.db").exists()):
        upgradedb()
        atomic.write_bytes(marker, b"")


@contextmanager
def _output_to(path: Path) -> Iterator[int]:
    """Send all that Airflow prints to a file, and yield a descriptor of the real stderr."""
    stdout, stderr = os.dup(1), os.dup(2)
    with path.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    try:
        yield stderr
    finally:
        sys.stderr.flush()
        for saved, descriptor in ((stdout, 1), (stderr, 2)):
            os.dup2(saved, descriptor)
            os.close(saved)
