"""The Airflow DAG `prebake-rollbacks`, which gives each rollback its Asset event."""

from pathlib import Path

from prebake_airflow.rollbacks import build_rollbacks_dag

build_rollbacks_dag(default_folder=Path(__file__).parents[1] / "recipes")
