"""Backfills of new datasets: a DAG with the form, and a worker DAG that it triggers for each dataset and wave."""

from pathlib import Path

from prebake_airflow.catalogue import read_catalogue

__all__ = ["build_backfill_dags"]


def build_backfill_dags(default_folder: Path) -> list[object]:
    # Only these two need Airflow, which is slow to import and writes to its home as it loads.
    from prebake_airflow.backfill.launcher import build_launcher_dag
    from prebake_airflow.backfill.worker import build_worker_dag

    templates = sorted(recipe.name for recipe in read_catalogue(default_folder).recipes.values())
    return [build_launcher_dag(launcher_id(templates), templates, default_folder), build_worker_dag(default_folder)]


def launcher_id(recipes: list[str]) -> str:
    """A recipe that is called `backfill` keeps its own DAG."""
    return "prebake-backfill" if "backfill" in recipes else "prebake_backfill"
