"""Commands that write a recipe, and try one out."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from prebake.cli.arguments import RecipeFile, WorkspaceFolder
from prebake.cli.reporting import reporting
from prebake.console import say
from prebake.errors import EXIT_TERMINAL
from prebake.preflight.check import check_recipe
from prebake.preflight.joined import joined_audio
from prebake.preflight.starter import write_starter
from prebake.store.workspace import workspace_for


def init(
    source: Annotated[str, typer.Argument(metavar="PATH_OR_HUB_ID", help="A folder, a table, or a Hub dataset.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: the source's name, with .yaml.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="ID_OR_PATH", help="The codec for audio (default: kyutai/mimi), or a VAE for pictures."),
    ] = None,
) -> None:
    """Write a recipe for a source. Never overwrites a file."""
    with reporting():
        path = shlex.quote(str(write_starter(source, output, model)))
    say(f"Wrote {path}. Next:", f"  prebake check {path}", f"  prebake run {path}")


def check(
    recipe: RecipeFile,
    workspace: WorkspaceFolder = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Look at only N samples.")] = None,
    joined: Annotated[bool, typer.Option("--joined", help="Only list the audio that was joined end to end.")] = False,
) -> None:
    """Show what a run would find and cost, and every problem in its way. Computes and publishes nothing."""
    if joined:
        with reporting():
            advice = joined_audio(recipe, workspace_for(recipe, workspace))
        say(advice)
        return
    with reporting():
        findings = check_recipe(recipe, workspace_for(recipe, workspace), limit)
    say(findings)
    if findings.problems:
        raise typer.Exit(EXIT_TERMINAL)
