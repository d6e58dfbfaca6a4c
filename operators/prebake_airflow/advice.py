"""What a task's log says at its end, for a person who has a browser and no shell."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from prebake.console import count
from prebake.errors import TerminalError
from prebake.recipe import load_recipe
from prebake.stages.frozen import open_run
from prebake.stages.publish import Summary
from prebake.store.run import Run

_PAGE = "The run's page is behind Report, on this task's Details tab."
_NEW_RUN = "trigger a new run, which keeps what was computed"


def in_browser(message: str, run: Run) -> str:
    return message.replace(str(run.rejects_file), "the run's page")


def explain_failure(message: str, run: Run, recipe_file: Path | None) -> list[str]:
    """A backfill's wave has no recipe file that a person would edit."""
    if recipe_file is None:
        advice = "To go on, see the dataset's task in the backfill's run."
    elif _has_changed(recipe_file, run):
        advice = f"{recipe_file.name} has changed, but this run keeps the recipe that it began with. So {_NEW_RUN}."
    else:
        advice = f"If you change the recipe or the data, {_NEW_RUN}. Clearing this task would not take up the change."
    return [in_browser(message, run), _PAGE, advice]


def explain_summary(result: dict[str, Any], run: Run) -> list[str]:
    lines = str(replace(Summary(**result), report=None)).splitlines()
    if limit := run.plan.options.limit:
        lines.append(
            f"This was a preview of {count(limit, 'sample')} at most, so nothing was published. "
            "To publish, trigger a run with Preview empty."
        )
    elif run.plan.options.no_publish:
        lines.append("Publish was off in the form, so nothing was published.")
    return [*lines, _PAGE]


def _has_changed(recipe_file: Path, run: Run) -> bool:
    with suppress(TerminalError):
        return load_recipe(recipe_file).model_dump() != open_run(run.folder)[1].model_dump()
    return False
