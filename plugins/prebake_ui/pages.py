"""The datasets, a dataset's releases, a release's report, and what became of a run. They only read the workspace."""

import os
import re
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from prebake.report.history import History
from prebake.report.page import render
from prebake.report.runs import failure_page, unreleased_page
from prebake.store.failures import Failures
from prebake.store.reports import Reports
from prebake.store.workspace import Workspace, workspace_for
from prebake_ui.serving import served

MayRead = Callable[[str], bool]

_RUN = re.compile(r"(?P<number>[0-9]{1,18})|download-[0-9a-f]{12}")


def find_workspace() -> Path:
    """As the DAGs do."""
    recipes = os.environ.get("PREBAKE_RECIPES") or Path(__file__).parents[2] / "recipes"
    return workspace_for(Path(recipes) / "any.yaml")


def create_app(root: Path, authorise: Callable[..., MayRead], home: str = "/") -> FastAPI:
    """`authorise` is a dependency. It refuses a stranger, and tells which datasets a user may read."""
    app = FastAPI(openapi_url=None, dependencies=[Depends(authorise)])
    workspace, reports = Workspace(root), Reports(root)

    def names() -> list[str]:
        return sorted({*reports.recipes(), *workspace.recipes()})

    def history_of(dataset: str, may_read: Annotated[MayRead, Depends(authorise)]) -> History:
        if not may_read(dataset):
            raise HTTPException(HTTPStatus.FORBIDDEN, f"This needs permission to read the DAG prebake_{dataset}.")
        if dataset not in names():
            raise HTTPException(HTTPStatus.NOT_FOUND, f"No dataset called {dataset} has run in this workspace.")
        return History(workspace, dataset)

    @app.get("/")
    def datasets(may_read: Annotated[MayRead, Depends(authorise)]) -> Response:
        histories = [History(workspace, name) for name in filter(may_read, names())]
        return served(render("datasets.html", histories=histories), home)

    @app.get("/{dataset}/")
    def releases(history: Annotated[History, Depends(history_of)]) -> Response:
        return served(render("releases.html", history=history), home, history.name)

    @app.get("/{dataset}/runs/{key}")
    def outcome_of_run(key: str, history: Annotated[History, Depends(history_of)]) -> Response:
        if match := _RUN.fullmatch(key):
            failures = Failures(workspace, history.name, key.zfill(6) if match["number"] else key)
            if page := failure_page(failures, home):
                return served(page, home, history.name)
            if run := failures.run:
                if own := history.made_by(run):
                    return RedirectResponse(f"../{quote(own.release)}")
                if run.folder.is_dir():
                    return served(unreleased_page(history, run), home, history.name)
        raise HTTPException(
            HTTPStatus.NOT_FOUND,
            f"{history.name} has no record of that run: a retry has got further, or `prebake gc` has removed it. "
            "The task's log says how it ended.",
        )

    @app.get("/{dataset}/{release}")
    def report(release: str, history: Annotated[History, Depends(history_of)]) -> Response:
        if line := next((line for line in history.lines if line.entry.release == release), None):
            path = reports.page_file(history.name, release)
            if path.is_file() and path.resolve().is_relative_to((root / "reports").resolve()):
                return served(path.read_bytes(), home, history.name, line)
        raise HTTPException(HTTPStatus.NOT_FOUND, f"{history.name} has no report of {release}. Try `prebake report`.")

    @app.exception_handler(HTTPException)
    def refuse(request: Request, error: HTTPException) -> Response:
        status, path = HTTPStatus(error.status_code), request.scope["path"].removeprefix(request.scope["root_path"])
        login = f"{home}api/v2/auth/login?{urlencode({'next': f'{home}prebake{quote(path)}'})}"
        if status == HTTPStatus.UNAUTHORIZED and "text/html" in request.headers.get("accept", ""):
            return RedirectResponse(login)
        may_help = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        page = render("refusal.html", title=status.phrase, message=error.detail, home=home, login=may_help and login)
        return served(page, home, status=status)

    return app
