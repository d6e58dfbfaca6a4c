"""Commands that check a release, and go back to one."""

import shlex
import subprocess
from pathlib import Path
from typing import Annotated

import typer

from prebake.cli.reporting import reporting
from prebake.cli.stages import RecipeFile, WorkspaceFolder
from prebake.destinations import Destination
from prebake.errors import EXIT_TRANSIENT, TerminalError
from prebake.recipe import Recipe, load_recipe
from prebake.stages.worker import WORKER_PYTHON, child_environment, worker_python
from prebake.store.workspace import workspace_for
from prebake.upkeep.rollback import choose_destinations, roll_back
from prebake.verify.verdict import Sampling
from prebake.verify.verdict import verify as verify_release

SAMPLES = 32
WHISPER = "openai/whisper-tiny"


def verify(
    folder: Annotated[Path, typer.Argument(metavar="RELEASE_DIR", help="Such as a destination's latest.")],
    recipe: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also recompute a sample, by the library's plain path.")
    ] = None,
    workspace: WorkspaceFolder = None,
    samples: Annotated[int, typer.Option(min=1, metavar="N", help="How many rows to recompute.")] = SAMPLES,
    seed: Annotated[int, typer.Option(metavar="N", help="Another number draws other rows.")] = 0,
    round_trip: Annotated[
        bool, typer.Option("--round-trip", help="Also decode the sample's tokens, and count Whisper's word errors.")
    ] = False,
    whisper: Annotated[str, typer.Option(metavar="MODEL", help="The model of the round trip.")] = WHISPER,
) -> None:
    """Check a release's checksums, counts, schema and values. Exits 0 only if it is whole, and agrees."""
    round_trip |= whisper != WHISPER
    with reporting():
        sampling = None
        if recipe:
            sampling = Sampling(
                recipe, workspace_for(recipe, workspace), samples, seed, whisper if round_trip else None
            )
        elif round_trip or samples != SAMPLES or seed:
            raise TerminalError("Recomputing a sample needs its sources and models. Add --recipe.")
        if sampling and (python := worker_python()):
            raise typer.Exit(_verify_in(python, folder, sampling))
        verdict = verify_release(folder, sampling)
    print(verdict)
    with reporting():
        if verdict.failure:
            raise TerminalError(verdict.failure)


def _verify_in(python: str, folder: Path, sampling: Sampling) -> int:
    """The same command, in the Python that has the models."""
    flags = [f"--recipe={sampling.recipe_file}", f"--workspace={sampling.workspace}"]
    flags += [f"--samples={sampling.size}", f"--seed={sampling.seed}"]
    flags += ["--round-trip", f"--whisper={sampling.whisper}"] if sampling.whisper else []
    command = [python, "-P", "-m", "prebake", "verify", *flags, "--", str(folder)]
    status = subprocess.run(command, env=child_environment() | {WORKER_PYTHON: ""}).returncode
    return status if status >= 0 else EXIT_TRANSIENT


def rollback(
    recipe_file: RecipeFile,
    release: Annotated[
        str | None, typer.Argument(metavar="[RELEASE]", help="A release's id or number. Leave it out to list them.")
    ] = None,
    destination: Annotated[
        str | None, typer.Option(metavar="PLACE", help="Only this folder or Hub id. Default: all of the recipe's.")
    ] = None,
    workspace: WorkspaceFolder = None,
) -> None:
    """Put an earlier release back in a recipe's destinations, or list those that they keep."""
    with reporting():
        if recipe_file.is_dir():
            raise TerminalError(f"{recipe_file} is a folder. Give the recipe that publishes to it.")
        recipe = load_recipe(recipe_file)
        destinations = choose_destinations(recipe, destination)
        if release is None:
            lines = [line for each in destinations for line in _history(each)]
            flags = ["--destination", destination] if destination else []
            lines.append(f"To go back: {shlex.join(['prebake', 'rollback', str(recipe_file), 'RELEASE', *flags])}")
        else:
            shown = roll_back(recipe, destinations, release, workspace_for(recipe_file, workspace))
            lines = [
                f"{each.location} shows release {now.restores} again, as release {now.id}."
                for each, now in zip(destinations, shown, strict=True)
            ]
            lines += _what_follows(recipe, pins=any(each.pin for now in shown for each in now.features))
    print("\n".join(lines))


def _history(destination: Destination) -> list[str]:
    history, current = destination.history(), destination.current()
    lines = [
        f"  {past.id}  {past.time[:16].replace('T', ' ')} UTC  {past.summary}"
        + (" (shown now)" if current and current.id == past.id else "")
        for past in history
    ]
    return [f"{destination.location} keeps:" if lines else f"{destination.location} has no release.", *lines]


def _what_follows(recipe: Recipe, pins: bool) -> list[str]:
    lines = [
        "A run that has already begun will leave it alone. The next run publishes the sources and the recipe as they "
        "are then, so unless you mend them first, it brings back the rows that you just replaced."
    ]
    if pins:
        lines.append("It keeps this release's model commits, unless --update-models or `revision:` moves them.")
    if recipe.schedule:
        lines.append(f"Its schedule is {recipe.schedule!r}. To hold it: airflow dags pause prebake_{recipe.name}")
    return lines


COMMANDS = [verify, rollback]
