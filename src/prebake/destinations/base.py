"""What the stages need of a destination."""

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path

from prebake.options import Options
from prebake.store.release import Release

# Given the release in place, if any, and whether all its files are there: should the new one replace it?
Decide = Callable[[Release | None, bool], bool]


class Destination(Options):
    @property
    @abstractmethod
    def location(self) -> str:
        """What `datasets.load_dataset` takes."""

    @property
    def local_paths(self) -> list[Path]:
        """Folders that a container must mount to reach it."""
        return []

    @abstractmethod
    def current(self) -> Release | None: ...

    @abstractmethod
    def check_writable(self) -> None:
        """Raise now what publishing would raise after hours of compute."""

    def prepare(self) -> None:
        """Make what a first release needs, once a run is planned. `check_writable` changes nothing."""

    @abstractmethod
    def switch(self, folder: Path, release: Release, decide: Decide) -> bool:
        """Show the release in `folder` in one step, if `decide` agrees about what it would replace."""
