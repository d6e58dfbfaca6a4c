"""The stages in a row, with no Airflow."""

from dataclasses import replace
from pathlib import Path

from prebake import pulse
from prebake.console import log
from prebake.errors import CacheLost
from prebake.stages.dispatch import precompute_on_host
from prebake.stages.download import download
from prebake.stages.dropping import drop_wave
from prebake.stages.gpus import host_gpus
from prebake.stages.merge import merge
from prebake.stages.plan import plan
from prebake.stages.precompute import check_installed
from prebake.stages.publish import Summary, publish
from prebake.stages.worker import worker_python
from prebake.store.failures import recording_failure
from prebake.store.run import Run, RunOptions


def run_recipe(recipe_file: Path, workspace: Path, options: RunOptions) -> Summary:
    try:
        run, in_earlier_waves = _build(recipe_file, workspace, options)
    except CacheLost as loss:  # the damage is set aside by now, so a new plan covers it
        log.warning("%s A new run computes them again.", loss.what)
        pulse.note("run", None)
        run, in_earlier_waves = _build(recipe_file, workspace, options)
    with recording_failure(run, "publish"):
        summary = publish(run.folder)
    return replace(summary, computed=summary.computed + in_earlier_waves)


def _build(recipe_file: Path, workspace: Path, options: RunOptions) -> tuple[Run, int]:
    """A merged run, and how much the waves before it computed. With no disk budget there are none."""
    in_earlier_waves, gpus = 0, host_gpus()
    options = options.model_copy(update={"slots": len(gpus) if gpus else None})
    while True:
        if resumed := pulse.noted("run"):  # a feature has ended the process before this one
            run, in_earlier_waves = Run(Path(resumed[0])), resumed[1]
        else:
            run = download(recipe_file, workspace, options)
        pulse.note("run", [str(run.folder), in_earlier_waves])
        computed = 0
        for number in range(len(run.plan.rounds)):
            with recording_failure(run, run.plan.rounds[number]):
                if number:
                    plan(run.folder, number)
                if shards := run.shards_of(number):
                    if not worker_python():
                        check_installed(run.folder)
                    computed += precompute_on_host(run.folder, shards, gpus)
        pulse.note("run", None)
        drop_wave(run)
        if not run.plan.partial:
            with recording_failure(run, "merge"):
                merge(run.folder)
            return run, in_earlier_waves
        in_earlier_waves += computed
