"""`prebake report`."""

import os
import sys
import tempfile
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from prebake.cli.arguments import WorkspaceFolder
from prebake.cli.reporting import reporting
from prebake.console import say
from prebake.errors import TerminalError
from prebake.read.pinned import pin
from prebake.recipe import load_recipe
from prebake.stages.reports import kept_report, report_of_recipe, report_of_release
from prebake.store import atomic
from prebake.store.workspace import Workspace, workspace_for


def report(
    target: Annotated[
        str, typer.Argument(metavar="RECIPE", help="A recipe file; or a destination, a release's folder or a Hub id.")
    ],
    revision: Annotated[
        str | None, typer.Option(metavar="REV", help="A release's id; on the Hub, a commit. Default: the latest.")
    ] = None,
    workspace: WorkspaceFolder = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the page there, and open nothing.")] = None,
) -> None:
    """Open a release's report in the browser, and print its path."""
    with reporting():
        if output and os.path.isdir(output):
            raise TerminalError(f"{output} is a folder. Give --output a file's name, such as {output / 'report.html'}.")
        page = _find(target, revision, workspace)
        if output:
            atomic.write_bytes(output, page if isinstance(page, bytes) else page.read_bytes())
        path = output or (_scratch_file(page) if isinstance(page, bytes) else page)
    say(path)
    if not output and sys.stdout.isatty():
        webbrowser.open(path.absolute().as_uri())


def _find(target: str, revision: str | None, workspace: Path | None) -> Path | bytes:
    path = Path(os.path.abspath(os.path.expanduser(target)))
    if os.path.isfile(path) or path.suffix.lower() in (".yaml", ".yml"):
        return report_of_recipe(Workspace(workspace_for(path, workspace)), load_recipe(path).name, revision)
    pinned = pin(target, revision)
    # A release does not name its workspace, which is most often beside a recipe above it.
    roots = dict.fromkeys(workspace_for(inside, workspace) for inside in (path, *path.parents))
    pages = (kept_report(Workspace(root), pinned.release) for root in roots if os.access(root, os.R_OK))
    return next(filter(None, pages), None) or report_of_release(pinned)


def _scratch_file(page: bytes) -> Path:
    with tempfile.NamedTemporaryFile(prefix="prebake-report-", suffix=".html", delete=False) as file:
        file.write(page)
    return Path(file.name)
