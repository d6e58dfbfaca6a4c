"""The four stages in a row, with no Airflow."""

from pathlib import Path

from prebake.stages.download import download
from prebake.stages.merge import merge
from prebake.stages.publish import Summary, publish
from prebake.stages.worker import precompute_in_worker
from prebake.store.run import RunOptions


def run_recipe(recipe_file: Path, workspace: Path, options: RunOptions) -> Summary:
    run = download(recipe_file, workspace, options)
    if run.plan.shards:
        precompute_in_worker(run.folder)
    merge(run.folder)
    return publish(run.folder)
