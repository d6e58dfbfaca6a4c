"""The recipes in `$PREBAKE_RECIPES`: those that work, and what is wrong with the rest."""

import os
from dataclasses import dataclass
from pathlib import Path

from croniter import croniter

from prebake.errors import TerminalError
from prebake.recipe import Recipe, load_recipe


@dataclass(frozen=True)
class Catalogue:
    recipes: dict[Path, Recipe]
    errors: list[str]


def recipes_folder(default: Path) -> Path:
    return Path(os.path.abspath(os.environ.get("PREBAKE_RECIPES") or default))


def read_catalogue(default_folder: Path) -> Catalogue:
    folder = recipes_folder(default_folder)
    if not folder.is_dir():
        return Catalogue({}, [f"{folder} is not a folder. Set $PREBAKE_RECIPES to the folder of your recipes."])
    loaded, errors = {}, []
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith("."):
            try:
                loaded[path] = load_scheduled_recipe(path)
            except TerminalError as error:
                errors.append(str(error))
            except Exception as error:  # noqa: BLE001 - whatever one recipe does, the other DAGs stay
                errors.append(f"{path} cannot be loaded: {error!r}")
    # A copy that still has the original's `name` must not take over its DAG.
    owners: dict[str, Path] = {}
    for path in sorted(loaded, key=lambda path: (path.stem != loaded[path].name, len(path.stem))):
        if (owner := owners.setdefault(loaded[path].name, path)) != path:
            errors.append(f"{path}: name: {owner.name} is called {loaded[path].name!r} too. Choose another name.")
    return Catalogue({path: loaded[path] for path in owners.values()}, errors)


def load_scheduled_recipe(path: Path) -> Recipe:
    recipe = load_recipe(path)
    if recipe.schedule is not None and not croniter.is_valid(recipe.schedule, strict=True):
        raise TerminalError(
            f'{path}: schedule: {recipe.schedule!r} is not a cron expression. Write one such as "0 2 * * *", in UTC.'
        )
    return recipe
