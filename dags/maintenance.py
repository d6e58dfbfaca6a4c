"""The Airflow DAGs that free disk space: `prebake-gc-once`, and the weekly `prebake-gc`, which starts paused."""

from pathlib import Path

from prebake_airflow.maintenance import build_maintenance_dag

build_maintenance_dag(default_folder=Path(__file__).parents[1] / "recipes")
