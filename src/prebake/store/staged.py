"""The record of parts that lie in a Hub dataset beside its release, while a publish of several commits is under way."""

from datetime import UTC, datetime
from pathlib import Path

from pydantic import Field

from prebake.store.formats import Document

STAGED_FILE = ".staged.json"  # `datasets` passes over dot files


class Staged(Document):
    sequence: int = 0  # of the latest release that staged any
    paths: list[str] = []  # on their way in or out, so some may not be there
    # So that no two are alike: the client skips a commit that changes nothing, and the check of its parent with it.
    written: str = Field(default_factory=lambda: datetime.now(UTC).isoformat())


def staged_in(folder: Path) -> list[str]:
    """Of a downloaded copy."""
    return Staged.read(folder / STAGED_FILE).paths if (folder / STAGED_FILE).is_file() else []
