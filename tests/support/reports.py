"""Reads a report's page as a person would."""

import base64
import html
import io
import re
from pathlib import Path


def page_of(summary):
    return Path(summary["report"]).read_text()


def section(page, name):
    """Its text, as a browser shows it."""
    found = re.search(rf'<section id="{name}">(.*?)</section>', page, re.DOTALL)
    return found and " ".join(html.unescape(re.sub("<[^>]*>", " ", found[1])).split())


def embedded(page, kind):
    return [io.BytesIO(base64.b64decode(data)) for data in re.findall(rf'src="data:{kind};base64,([^"]*)"', page)]
