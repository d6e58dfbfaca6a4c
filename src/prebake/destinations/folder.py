"""A folder of immutable `releases/<id>/`, and a `latest` link that moves in one step."""

import os
from pathlib import Path

from prebake.destinations.base import Decide, Destination
from prebake.errors import TerminalError
from prebake.options import RecipePath
from prebake.store import atomic
from prebake.store.release import RELEASE_FILE, Release, is_present, require_undamaged


class FolderDestination(Destination):
    path: RecipePath

    @property
    def location(self) -> str:
        return str(self._latest)

    @property
    def local_paths(self) -> list[Path]:
        return [self.path]

    @property
    def _latest(self) -> Path:
        return self.path / "latest"

    def current(self) -> Release | None:
        if not os.path.lexists(self._latest):
            return None
        if not (self._latest.is_symlink() and self._latest.readlink().parent == Path("releases")):
            raise TerminalError(
                f"{self._latest} is not the link that prebake makes there. Move it away, or publish elsewhere."
            )
        try:
            return Release.read(self._latest / RELEASE_FILE)
        except FileNotFoundError:  # someone deleted the release
            return None

    def check_writable(self) -> None:
        existing = next(folder for folder in (self.path, *self.path.parents) if os.path.lexists(folder))
        if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
            raise TerminalError(
                f"Cannot publish to {self.path}: {existing} is not a folder that this user can write to. "
                "Change its permissions, or the `path` under `publish`."
            )

    def switch(self, folder: Path, release: Release, decide: Decide) -> bool:
        with atomic.locked(self.path / ".lock"):
            current = self.current()
            intact = [file for file in current.files if is_present(self._latest, file)] if current else []
            if not decide(current, current is not None and intact == current.files):
                return False
            # The workspace may be on another disk; files that are already here need no copy.
            already_here = {(file.path, file.sha256) for file in intact}
            target = self.path / "releases" / release.id
            if target.exists() and not self._holds(target, release):
                atomic.set_aside(target)
                already_here.clear()
            # A whole `target` stays as it is: a publish that died before it moved the link left it.
            with atomic.building(target) as draft:
                for file in release.files:
                    origin = self._latest if (file.path, file.sha256) in already_here else folder
                    if origin == folder:
                        require_undamaged(folder, file)
                    atomic.link_or_copy(origin / file.path, draft / file.path)
                release.write(draft / RELEASE_FILE)
            atomic.point_link(self._latest, f"releases/{release.id}")
            return True

    @staticmethod
    def _holds(folder: Path, release: Release) -> bool:
        return (folder / RELEASE_FILE).is_file() and all(is_present(folder, file) for file in release.files)
