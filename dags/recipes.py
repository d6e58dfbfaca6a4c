"""One Airflow DAG for each recipe in $PREBAKE_RECIPES."""

from pathlib import Path

from prebake_airflow.dag import build_recipe_dags

build_recipe_dags(default_folder=Path(__file__).parents[1] / "recipes")
