"""Fits a page into Airflow: a trail of links, Airflow's theme, and the headers under which it is safe to show."""

import base64
import hashlib
from http import HTTPStatus

from fastapi.responses import HTMLResponse

from prebake.report.history import Line
from prebake.report.page import CONTENT_POLICY, render

_SCRIPT_HASH = base64.b64encode(hashlib.sha256(render("airflow.js")).digest()).decode()

# A report is a file that a worker wrote, served beside the user's session: nothing in it may run.
_HEADERS = {
    "Content-Security-Policy": (
        f"{CONTENT_POLICY}; script-src 'sha256-{_SCRIPT_HASH}'; base-uri 'none'; frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-store",
}


def served(
    page: bytes, home: str, dataset: str | None = None, line: Line | None = None, status: int = HTTPStatus.OK
) -> HTMLResponse:
    # Ahead of the page's own policy, which allows no script from there on.
    page = page.replace(b"<head>", b"<head>" + render("served.html"), 1)
    page = page.replace(b"<main>", b"<main>" + render("trail.html", home=home, dataset=dataset, line=line), 1)
    return HTMLResponse(page, status, _HEADERS)
