"""What each destination held when it was last seen. Airflow's UI has the workspace, and seldom the destinations."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from prebake.errors import TerminalError
from prebake.store.digests import digest_of_values
from prebake.store.formats import Document


class Holding(Document):
    location: str
    live: str  # a release's id
    kept: list[str] | None = None  # a folder's releases. The Hub keeps all of its own

    def afresh(self) -> Self:
        """A folder that is in sight speaks for itself."""
        if (latest := Path(self.location)).is_absolute():
            with suppress(OSError):
                kept = sorted(name for name in os.listdir(latest.with_name("releases")) if name[0].isdecimal())
                return self.model_copy(update={"live": latest.readlink().name, "kept": kept})
        return self

    def keeps(self, release: str) -> bool:
        return self.kept is None or release in self.kept


@dataclass(frozen=True)
class Holdings:
    workspace: Path
    recipe: str

    def __iter__(self) -> Iterator[Holding]:
        for path in sorted(self._folder.glob("[!.]*.json")):
            with suppress(TerminalError, FileNotFoundError):
                yield Holding.read(path).afresh()

    def note(self, location: str, live: str) -> None:
        """It never raises: the destination has changed already."""
        with suppress(OSError, ValueError):
            path = self._folder / f"{digest_of_values(location)[:32]}.json"
            Holding(location=location, live=live).afresh().write(path)

    def look_again(self) -> None:
        for holding in list(self):
            self.note(holding.location, holding.live)

    @property
    def _folder(self) -> Path:
        return self.workspace / "reports" / self.recipe / "destinations"
