"""`prebake ui`. prebake never imports Airflow, so this process becomes the one that does."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from prebake.cli.arguments import WorkspaceFolder
from prebake.cli.reporting import reporting
from prebake.errors import TerminalError
from prebake.store.workspace import workspace_for


def ui(
    recipes: Annotated[
        Path | None,
        typer.Argument(metavar="RECIPES", help="A folder of recipes. Default: $PREBAKE_RECIPES, ./recipes, or here."),
    ] = None,
    workspace: WorkspaceFolder = None,
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="On 127.0.0.1.")] = 8080,
) -> None:
    """Serve the recipes' DAGs and reports on embedded Airflow, with no Docker, until Ctrl-C."""
    with reporting():
        if find_spec("airflow") is None:
            raise TerminalError('This Python has no Airflow. In prebake\'s checkout, run `pip install ".[airflow]"`.')
        folder = Path(recipes or os.environ.get("PREBAKE_RECIPES") or ("recipes" if os.path.isdir("recipes") else "."))
        if not folder.is_dir():
            raise TerminalError(f"{folder} is not a folder. Give the folder that holds your recipes.")
    arguments = [os.path.abspath(folder), str(workspace_for(folder / "any.yaml", workspace)), str(port)]
    os.execv(sys.executable, [sys.executable, "-P", "-m", "prebake_airflow.server", *arguments])
