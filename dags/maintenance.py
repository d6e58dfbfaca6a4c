"""The Airflow DAG `prebake-gc`, which frees disk space once a week. It is paused until someone wants it."""

from pathlib import Path

from prebake_airflow.maintenance import build_maintenance_dag

build_maintenance_dag(default_folder=Path(__file__).parents[1] / "recipes")
