"""A folder of immutable `releases/<id>/`, and a `latest` link that moves in one step."""

import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from prebake.destinations.base import Decide, Destination, Past, Renew, summary_of
from prebake.errors import TerminalError
from prebake.options import RecipePath
from prebake.store import atomic
from prebake.store.release import RELEASE_FILE, Release, damage_to, is_present, read_release, require_undamaged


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

    def folder_of(self, release_id: str) -> Path:
        return self.path / "releases" / release_id

    def locked(self) -> AbstractContextManager[bool]:
        """Nothing is published, restored or dropped meanwhile. It cannot be taken twice."""
        return atomic.locked(self.path / ".lock")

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
        with self.locked():
            current = self.current()
            intact = [file for file in current.files if is_present(self._latest, file)] if current else []
            if not decide(current, current is not None and intact == current.files):
                return False
            # The workspace may be on another disk; files that are already here need no copy.
            already_here = {(file.path, file.sha256) for file in intact}
            target = self.folder_of(release.id)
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

    def releases(self) -> list[Release]:
        """Newest first. A folder that is damaged, or that a person made or renamed, is not among them."""
        found = {}
        for file in self.path.glob(f"releases/[0-9]*/{RELEASE_FILE}"):
            with suppress(TerminalError, FileNotFoundError):
                found[file.parent.name] = Release.read(file)
        own = (release for name, release in found.items() if release.id == name)
        return sorted(own, key=lambda release: release.sequence, reverse=True)

    def drop(self, release: Release) -> bool:
        """Delete a release, unless `latest` shows it."""
        folder = self.folder_of(release.id)
        with self.locked():
            if not folder.is_dir() or self._latest.resolve() == folder.resolve():
                return False
            atomic.remove(folder)
        return True

    def history(self) -> list[Past]:
        return [Past(each.id, each.id, each.created, summary_of(each)) for each in self.releases()]

    def restore(self, past: Past, renew: Renew) -> Release:
        folder = self.folder_of(past.revision)
        with self.locked():
            earlier = read_release(folder)
            release = renew(earlier, self.current())
            if damage := next(filter(None, (damage_to(folder, file) for file in earlier.files)), None):
                raise TerminalError(f"{folder} is not whole: {damage}. Go back to another release.")
            with atomic.building(self.folder_of(release.id)) as draft:
                for file in release.files:
                    atomic.link_or_copy(folder / file.path, draft / file.path)
                release.write(draft / RELEASE_FILE)
            atomic.point_link(self._latest, f"releases/{release.id}")
        return release

    @staticmethod
    def _holds(folder: Path, release: Release) -> bool:
        return (folder / RELEASE_FILE).is_file() and all(is_present(folder, file) for file in release.files)
