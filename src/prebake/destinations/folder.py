"""A folder of immutable `releases/<id>/`, and a `latest` link that moves in one step."""

import os
import re
import shutil
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from prebake.destinations.base import Decide, Destination, Past, Renew, summary_of
from prebake.errors import Damaged, TerminalError
from prebake.options import RecipePath
from prebake.store import atomic
from prebake.store.release import (
    REJECTS_FILE,
    RELEASE_FILE,
    Part,
    Release,
    StoredFile,
    damage_to,
    is_present,
    read_release,
    require_undamaged,
)
from prebake.store.scrub import parts_due, reads_true
from prebake.store.workspace import WORKSPACE_FILE

_ID = re.compile(r"(\d{6,})-[0-9a-f]{12}")
_MARKS = (".lock", "releases")  # of a folder that has been published to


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
        except (FileNotFoundError, Damaged):  # the next run or rollback puts another there
            return None

    def newest_kept(self) -> Release | None:
        return next(iter(self.releases()), None)

    def last_number(self) -> int:
        ids = (_ID.fullmatch(folder.name) for folder in self.path.glob("releases/*"))
        return max((int(each[1]) for each in ids if each), default=0)

    def lacking(self, release: Release) -> list[str]:
        return [part.path for part in release.parts if not (self._latest / part.path).is_file()]

    def check_writable(self) -> None:
        check_place(self.path)
        existing = next(folder for folder in (self.path, *self.path.parents) if os.path.lexists(folder))
        if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
            raise TerminalError(
                f"Cannot publish to {self.path}: {existing} is not a folder that this user can write to. "
                "Change its permissions, or the `path` under `publish`."
            )

    def switch(self, folder: Path, release: Release, decide: Decide) -> bool:
        check_place(self.path)
        with self.locked():
            shown = self.current()
            sound = _sound_files(self._latest, shown, folder, release.sequence) if shown else []
            if not decide(shown or self.newest_kept(), shown is not None and sound == shown.files):
                return False
            # The workspace may be on another disk; files that are already here need no copy.
            already_here = {(file.path, file.sha256) for file in sound}
            target = self.folder_of(release.id)
            if target.exists() and not _holds(target, release, folder):
                atomic.set_aside(target)
                already_here.clear()
            # A whole `target` stays as it is: a publish that died before it moved the link left it.
            with atomic.building(target) as draft:
                for file in release.files:
                    origin = self._latest if (file.path, file.sha256) in already_here else folder
                    if origin == folder:
                        require_undamaged(folder, file)
                    _place(file, origin, draft)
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

    def unreadable(self) -> list[Path]:
        """Folders that are named as releases, and are not among `releases`."""
        named = {folder for folder in self.path.glob("releases/*") if _ID.fullmatch(folder.name)}
        return sorted(named - {self.folder_of(release.id) for release in self.releases()})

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
                    _place(file, folder, draft)
                release.write(draft / RELEASE_FILE)
            atomic.point_link(self._latest, f"releases/{release.id}")
        return release


def check_place(path: Path) -> None:
    """gc deletes old releases and a workspace's leftovers, and would take a dataset inside them along."""
    real = Path(os.path.realpath(path))
    for folder in (real, *real.parents, path, *path.parents):
        if os.path.exists(folder / WORKSPACE_FILE):
            holder = f"the workspace {folder}"
        elif folder.name in ("latest", "releases") and all(os.path.exists(folder.parent / each) for each in _MARKS):
            holder = f"the releases of {folder.parent}"
        elif os.path.isfile(folder / RELEASE_FILE) and os.path.exists(folder / REJECTS_FILE):
            holder = f"the release {folder}"
        else:
            continue
        raise TerminalError(
            f"Cannot publish to {path}: it lies in {holder}, where prebake deletes what is old. "
            "Give the dataset a folder outside it."
        )


def _place(file: StoredFile, origin: Path, draft: Path) -> None:
    """Releases share only their parts, so that harm to one small file leaves a release to go back to."""
    if isinstance(file, Part):
        atomic.link_or_copy(origin / file.path, draft / file.path)
    else:
        with atomic.writing(draft / file.path) as copy:
            shutil.copyfile(origin / file.path, copy)


def _sound_files(folder: Path, release: Release, built: Path, sequence: int) -> list[StoredFile]:
    """It reads the small files, and the parts whose turn it is, less the links to `built` that merge has just read."""
    due = parts_due(release.parts, sequence)
    due -= {path for path in due if _is_same_file(folder / path, built / path)}
    due |= {file.path for file in release.other_files}
    present = (file for file in release.files if is_present(folder, file))
    return [file for file in present if file.path not in due or reads_true(folder, file)]


def _is_same_file(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def _holds(folder: Path, release: Release, built: Path) -> bool:
    with suppress(TerminalError):
        read_release(folder)
        return _sound_files(folder, release, built, release.sequence) == release.files
    return False
