"""The four stages, each with no more than it needs."""

from pathlib import Path
from typing import Any

from airflow.sdk import Context

from prebake.console import count, duration
from prebake.errors import TerminalError
from prebake.recipe import Recipe, load_recipe
from prebake.stages.frozen import open_run
from prebake.store.release import read_release
from prebake.store.run import Run
from prebake.store.workspace import Workspace, workspace_for
from prebake_airflow import folders, settings
from prebake_airflow.form import download_flags
from prebake_airflow.links import HubLink, ReportLink
from prebake_airflow.releases import announce
from prebake_airflow.runners.job import Job
from prebake_airflow.stage import StageOperator


class RecipeOperator(StageOperator):
    operator_extra_links = (ReportLink(), HubLink())


class DownloadOperator(RecipeOperator):
    """Its result is the shard numbers; the run's folder is the XCom `run`."""

    def job(self, context: Context) -> Job:
        recipe_file = self.recipe_path(context)
        recipe, workspace = load_recipe(recipe_file), workspace_for(recipe_file)
        return Job(
            ["download", str(recipe_file), f"--workspace={workspace}", *download_flags(context["params"])],
            workspace,
            reads=[recipe_file, *folders.sources(recipe), *folders.models(recipe)],
            writes=folders.destinations(recipe),
            online=True,
        )

    def finish(self, result: dict[str, Any], context: Context) -> list[int]:
        context["ti"].xcom_push("run", result["run"])
        run, recipe = open_run(Path(result["run"]))
        for position in {shard.feature for shard in run.plan.shards}:  # now, before any shard computes
            self.runner(context).require_image(_image(run, recipe, position))
        return list(result["shards"])


class PrecomputeOperator(RecipeOperator):
    def __init__(self, *, shard: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.shard = shard

    def shard_name(self, task: Any) -> str:
        """Such as `codec_tokens 2 of 8: 1,204 samples, 3.1 h`."""
        try:
            plan = Run(Path(task.xcom_pull("download", key="run") or "")).plan
            shard = plan.shards[self.shard]
        except (TerminalError, IndexError):  # `job` says why
            return str(self.shard)
        siblings = [each for each in plan.shards if each.feature == shard.feature]
        place = f"{siblings.index(shard) + 1:0{len(str(len(siblings)))}} of {len(siblings)}"
        length = f", {duration(shard.seconds)}" if shard.seconds else ""
        return f"{plan.features[shard.feature].record.name[:100]} {place}: {count(shard.samples, 'sample')}{length}"

    def job(self, context: Context) -> Job:
        run, recipe = _planned_run(context)
        if self.shard >= len(run.plan.shards):
            raise TerminalError(
                f"Download has planned {run.name} since, with no such shard. Clear download's tasks too."
            )
        image = _image(run, recipe, run.plan.shards[self.shard].feature)
        has_no_torch = image == settings.image("base")
        return Job(
            ["precompute", str(run.folder), f"--shard={self.shard}"],
            Workspace.of(run).root,
            reads=[*folders.sources(recipe), *folders.models(recipe)],
            image=image,
            device="cpu" if has_no_torch and recipe.device == "auto" else recipe.device,
        )


class MergeOperator(RecipeOperator):
    def job(self, context: Context) -> Job:
        run, recipe = _planned_run(context)
        reads = folders.sources(recipe) if recipe.keep_media else []
        return Job(["merge", str(run.folder)], Workspace.of(run).root, reads=reads)


class PublishOperator(RecipeOperator):
    def job(self, context: Context) -> Job:
        run, recipe = _planned_run(context)
        return Job(
            ["publish", str(run.folder)], Workspace.of(run).root, writes=folders.destinations(recipe), online=True
        )

    def finish(self, result: dict[str, Any], context: Context) -> dict[str, Any]:
        announce(read_release(Run(Path(result["run"])).release_folder), result, context)
        return result


def _planned_run(context: Context) -> tuple[Run, Recipe]:
    folder = context["ti"].xcom_pull("download", key="run")
    if not folder or not Path(folder).is_dir():
        gone = f"{folder} is gone, or this worker lacks the workspace" if folder else "Download has not finished"
        raise TerminalError(f"{gone}. Trigger a new run, which keeps what was computed.")
    return open_run(Path(folder))


def _image(run: Run, recipe: Recipe, feature: int) -> str:
    return recipe.features[feature].image or settings.image(run.plan.features[feature].family)
