"""The four stages, each with no more than it needs."""

from pathlib import Path
from typing import Any

from airflow.sdk import Context

from prebake.recipe import Recipe, load_recipe
from prebake.stages.frozen import open_run
from prebake.store.run import Run, RunOptions
from prebake.store.workspace import Workspace, workspace_for
from prebake_airflow import settings
from prebake_airflow.job import Job
from prebake_airflow.stage import StageOperator


class DownloadOperator(StageOperator):
    """Its result is the shard numbers; the run's folder is the XCom `run`."""

    def job(self, context: Context) -> Job:
        recipe_file = self.recipe_path(context)
        recipe, workspace = load_recipe(recipe_file), workspace_for(recipe_file)
        options = RunOptions.model_validate(dict(context["params"]))
        flags = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in options if value
        ]
        return Job(
            ["download", str(recipe_file), f"--workspace={workspace}", *flags],
            workspace,
            reads=[recipe_file, *_sources(recipe), *_models(recipe)],
            writes=_destinations(recipe),
            online=True,
        )

    def finish(self, result: dict[str, Any], context: Context) -> list[int]:
        run, recipe = open_run(Path(result["run"]))
        for position in {shard.feature for shard in run.plan.shards}:  # now, before any shard computes
            self.require_image(_image(run, recipe, position))
        context["ti"].xcom_push("run", result["run"])
        return list(result["shards"])


class PrecomputeOperator(StageOperator):
    def __init__(self, *, shard: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shard = shard

    def job(self, context: Context) -> Job:
        run, recipe = _planned_run(context)
        return Job(
            ["precompute", str(run.folder), f"--shard={self.shard}"],
            Workspace.of(run).root,
            reads=[*_sources(recipe), *_models(recipe)],
            image=_image(run, recipe, run.plan.shards[self.shard].feature),
            device=recipe.device,
        )


class MergeOperator(StageOperator):
    def job(self, context: Context) -> Job:
        run, recipe = _planned_run(context)
        reads = _sources(recipe) if recipe.keep_media else []
        return Job(["merge", str(run.folder)], Workspace.of(run).root, reads=reads)


class PublishOperator(StageOperator):
    def job(self, context: Context) -> Job:
        run, recipe = _planned_run(context)
        return Job(["publish", str(run.folder)], Workspace.of(run).root, writes=_destinations(recipe), online=True)


def _planned_run(context: Context) -> tuple[Run, Recipe]:
    return open_run(Path(context["ti"].xcom_pull("download", key="run")))


def _image(run: Run, recipe: Recipe, feature: int) -> str:
    return recipe.features[feature].image or settings.image(run.plan.features[feature].family)


def _sources(recipe: Recipe) -> list[Path]:
    return [path for source in recipe.sources for path in source.local_paths]


def _models(recipe: Recipe) -> list[Path]:
    return [feature.local_model for feature in recipe.features if feature.local_model]


def _destinations(recipe: Recipe) -> list[Path]:
    return [path for destination in recipe.publish for path in destination.local_paths]
