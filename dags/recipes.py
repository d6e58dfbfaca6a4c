"""One Airflow DAG for each recipe in $PREBAKE_RECIPES."""

from pathlib import Path

from prebake_airflow.catalogue import read_catalogue
from prebake_airflow.dag import build_dag

for path, recipe in read_catalogue(default_folder=Path(__file__).parents[1] / "recipes").recipes.items():
    build_dag(path, recipe)
