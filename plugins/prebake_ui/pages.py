"""The datasets, a dataset's releases, and a release's report. They only read the workspace."""

import os
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from prebake.report.page import CONTENT_POLICY, render
from prebake.store.reports import ReleaseEntry, Reports
from prebake.store.workspace import workspace_for

MayRead = Callable[[str], bool]

# A report is a file that a worker wrote, served beside the user's session: nothing in it may run.
_HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-store",
}


def find_workspace() -> Path:
    """As the DAGs do."""
    recipes = os.environ.get("PREBAKE_RECIPES") or Path(__file__).parents[2] / "recipes"
    return workspace_for(Path(recipes) / "any.yaml")


def create_app(workspace: Path, authorise: Callable[..., MayRead], home: str = "/") -> FastAPI:
    """`authorise` is a dependency. It refuses a stranger, and tells which datasets a user may read."""
    app, reports = FastAPI(openapi_url=None, dependencies=[Depends(authorise)]), Reports(workspace)

    def listings_of(dataset: str, may_read: Annotated[MayRead, Depends(authorise)]) -> list[ReleaseEntry]:
        if not may_read(dataset):
            raise HTTPException(HTTPStatus.FORBIDDEN, f"This needs permission to read the DAG prebake_{dataset}.")
        return list(reports.listings(dataset)) if dataset in reports.recipes() else []

    @app.get("/")
    def datasets(may_read: Annotated[MayRead, Depends(authorise)]) -> Response:
        lines = [(name, line) for name in filter(may_read, reports.recipes()) if (line := _current(reports, name))]
        return _page(render("list.html", dataset=None, lines=lines))

    @app.get("/{dataset}/")
    def releases(dataset: str, listings: Annotated[list[ReleaseEntry], Depends(listings_of)]) -> Response:
        return _page(render("list.html", dataset=dataset, lines=[(dataset, each) for each in listings]))

    @app.get("/{dataset}/runs/{run:int}")
    def report_of_run(run: int, listings: Annotated[list[ReleaseEntry], Depends(listings_of)]) -> Response:
        """A run that has not ended, or that changed nothing, has no release: then the list."""
        return RedirectResponse("../" + next((each.release for each in listings if each.sequence == run), ""))

    @app.get("/{dataset}/{release}")
    def report(dataset: str, release: str, listings: Annotated[list[ReleaseEntry], Depends(listings_of)]) -> Response:
        if any(each.release == release for each in listings):
            path = reports.page_file(dataset, release)
            if path.is_file() and path.resolve().is_relative_to((workspace / "reports").resolve()):
                return _page(path.read_bytes())
        raise HTTPException(HTTPStatus.NOT_FOUND, f"{dataset} has no report of {release}. Try `prebake report`.")

    @app.exception_handler(HTTPException)
    def refuse(request: Request, error: HTTPException) -> Response:
        status = HTTPStatus(error.status_code)
        message = "Log in to Airflow, then open this page again." if status == HTTPStatus.UNAUTHORIZED else error.detail
        return _page(render("refusal.html", title=status.phrase, message=message, home=home), status)

    return app


def _current(reports: Reports, dataset: str) -> ReleaseEntry | None:
    """A preview does not hide the published release."""
    published = (each for each in reports.listings(dataset) if each.state == "published")
    return next(published, None) or next(reports.listings(dataset), None)


def _page(html: bytes, status: int = HTTPStatus.OK) -> Response:
    return HTMLResponse(html, status, _HEADERS)
