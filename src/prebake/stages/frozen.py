"""The recipe as a run saw it. Later edits to the file do not reach a run that has started."""

from pathlib import Path

from prebake.recipe import Recipe, parse_recipe
from prebake.store.run import FrozenRecipe, Run


def freeze_recipe(run: Run, recipe: Recipe) -> None:
    FrozenRecipe(recipe=recipe.model_dump(mode="json", exclude_unset=True)).write(run.recipe_file)


def open_run(folder: Path) -> tuple[Run, Recipe]:
    run = Run(folder.resolve())
    run.plan  # noqa: B018 - refuses a folder that download did not finish
    return run, parse_recipe(FrozenRecipe.read(run.recipe_file).recipe, run.recipe_file)
