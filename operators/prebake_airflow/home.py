"""An Airflow of prebake's own, on SQLite, in a folder of the workspace. Airflow reads its settings once, on import."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from prebake.store import atomic


def configure(home: Path, settings: dict[str, str]) -> None:
    # Another Airflow's settings would point this one at that one's database. Connections are welcome.
    for name in [name for name in os.environ if name.startswith("AIRFLOW__") or name == "AIRFLOW_CONFIG"]:
        del os.environ[name]
    os.environ |= {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "PREBAKE_WORKSPACE": str(home.parent),
        "PREBAKE_RUNNER": os.environ.get("PREBAKE_RUNNER") or "process",
        **settings,
    }


def migrate(home: Path) -> None:
    from airflow.utils.db import upgradedb

    marker = home / f"migrated-{version('apache-airflow-core')}"
    if not (marker.exists() and (home / "airflow.db").exists()):
        upgradedb()
        atomic.write_bytes(marker, b"")


@contextmanager
def output_to(path: Path) -> Iterator[int]:
    """Send all that Airflow prints to a file, and yield a descriptor of the real stderr."""
    stdout, stderr = os.dup(1), os.dup(2)
    with path.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    try:
        yield stderr
    finally:
        sys.__stdout__.flush()  # type: ignore[union-attr]
        sys.stderr.flush()
        for saved, descriptor in ((stdout, 1), (stderr, 2)):
            os.dup2(saved, descriptor)
            os.close(saved)
