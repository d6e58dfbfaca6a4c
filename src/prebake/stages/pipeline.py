"""The four stages in a row, with no Airflow."""

from dataclasses import replace
from pathlib import Path

from prebake.console import log
from prebake.errors import CacheLost
from prebake.stages.download import download
from prebake.stages.dropping import drop_wave
from prebake.stages.merge import merge
from prebake.stages.publish import Summary, publish
from prebake.stages.worker import precompute_in_worker
from prebake.store.run import Run, RunOptions


def run_recipe(recipe_file: Path, workspace: Path, options: RunOptions) -> Summary:
    run, in_earlier_waves = _compute(recipe_file, workspace, options)
    try:
        merge(run.folder)
    except CacheLost as loss:  # the damage is set aside by now, so a new plan covers it
        log.warning("%s Starting one now.", loss)
        run, in_earlier_waves = _compute(recipe_file, workspace, options)
        merge(run.folder)
    summary = publish(run.folder)
    return replace(summary, computed=summary.computed + in_earlier_waves)


def _compute(recipe_file: Path, workspace: Path, options: RunOptions) -> tuple[Run, int]:
    """A whole run, and how much the waves before it computed. With no disk budget there are none."""
    in_earlier_waves = 0
    while True:
        run = download(recipe_file, workspace, options)
        computed = precompute_in_worker(run.folder) if run.plan.shards else 0
        drop_wave(run)
        if not run.plan.partial:
            return run, in_earlier_waves
        in_earlier_waves += computed
