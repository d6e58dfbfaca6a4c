"""Fills the templates. Everything that goes in is escaped, and a page loads nothing and runs nothing."""

import re
from datetime import datetime
from functools import cache, partial
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from prebake.console import count
from prebake.report.keeping import as_written
from prebake.report.numbers import in_brief
from prebake.store.auditions import PEAKS_PER_SECOND

# For the page itself, and for a server's header.
CONTENT_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'; form-action 'none'"
LETTERS_SHOWN = 600


def render(template: str, **values: Any) -> bytes:
    return _environment().get_template(template).render(values).encode(errors="replace")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("prebake.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"policy": CONTENT_POLICY, "count": count, "peaks_per_second": PEAKS_PER_SECOND}
    environment.filters |= {
        "n": lambda number: f"{number:,.0f}",
        "percent": lambda share: f"{share:.1%}",
        "when": _when,
        "segment": partial(quote, safe=""),  # of an address
        "headings": re.compile(r'<section id="(\w+)">\s*<h2>([^<]*)</h2>').findall,
        "hours": lambda seconds: f"{seconds / 3600:,.{3 if seconds < 36_000 else 1}f}",
        "span": _span,
        "cut": _cut,
        "brief": in_brief,
        "written": as_written,
    }
    return environment


def _when(time: str | datetime) -> str:
    return f"{str(time)[:10]} {str(time)[11:16]} UTC"


def _span(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 120 else f"{seconds:.{1 if seconds >= 10 else 2}f} s"


def _cut(value: Any, letters: int = LETTERS_SHOWN) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if len(text) <= letters else text[:letters] + "…"
