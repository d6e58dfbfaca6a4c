"""The Airflow DAGs that backfill new datasets."""

from pathlib import Path

from prebake_airflow.backfill import build_backfill_dags

build_backfill_dags(default_folder=Path(__file__).parents[1] / "recipes")
