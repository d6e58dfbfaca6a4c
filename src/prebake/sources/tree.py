"""A source's files, by their paths within it. Layouts see a local folder and a Hub repo alike."""

import os
import posixpath
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from prebake.errors import Reject, TerminalError
from prebake.media.kinds import Media
from prebake.sources.location import Location
from prebake.sources.rows import Content
from prebake.sources.splits import split_by_folder, split_by_table
from prebake.store.digests import inspect_files, stamp_of
from prebake.store.release import RELEASE_FILE
from prebake.store.workspace import WORKSPACE_FILE, Workspace


def printable(name: str) -> str:
    """One spelling of accents, and escapes for the bytes of a name that is not UTF-8."""
    if name.isascii():
        return name
    try:
        data = os.fsencode(name)
    except UnicodeEncodeError:
        data = name.encode(errors="backslashreplace")
    return unicodedata.normalize("NFC", data.decode(errors="backslashreplace"))


def is_hidden(name: str) -> bool:
    return any((part.startswith(".") and part != ".") or part == "__MACOSX" for part in name.split("/"))


class Tree(ABC):
    root: str  # what an absolute path in a table starts with, if it is within the source
    workspace: Workspace
    media: Media

    @cached_property
    def names(self) -> list[str]:
        return sorted(self._list())

    @cached_property
    def media_names(self) -> list[str]:
        return list(filter(self.media.holds, self.names))

    @cached_property
    def other_media(self) -> set[str]:
        return set(filter(self.media.is_other, self.names))

    @abstractmethod
    def _list(self) -> Iterator[str]: ...

    @abstractmethod
    def describe(self, name: str = "") -> str:
        """For messages."""

    @abstractmethod
    def fetch(self, names: Sequence[str]) -> list[Path]:
        """Where the files are on this machine."""

    @abstractmethod
    def stamp(self, status: os.stat_result) -> str | None:
        """What stays the same while a fetched file's bytes do, or None if nothing can be trusted."""

    @cached_property
    def _folders(self) -> set[str]:
        return set(map(posixpath.dirname, self.names))

    def has_folder(self, name: str) -> bool:
        return name in self._folders

    def split_of(self, name: str) -> str | None:
        return split_by_folder(name)

    def split_of_table(self, name: str) -> str | None:
        """Unlike a clip's, the name of a table, a Parquet file or a tar may be a split's."""
        return split_by_table(name) or self.split_of(name)

    def fetch_one(self, name: str) -> Path:
        [path] = self.fetch([name])
        try:
            path.open("rb").close()
        except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
            raise TerminalError(f"Cannot read {self.describe(name)}: {error.strerror}. Mend or remove it.") from None
        return path

    def read(self, name: str) -> bytes:
        return self.fetch_one(name).read_bytes()

    def inspect(self, names: Sequence[str]) -> list[Content | Reject]:
        paths = list(map(str, self.fetch(names)))
        memory = self.workspace.digest_memory(Path(self.root))
        facts = inspect_files(paths, memory, self.media.measure, stamp_by=self.stamp)
        return [
            found if isinstance(found := facts[path], Reject) else Content(Location(path), *found) for path in paths
        ]


class FolderTree(Tree):
    def __init__(self, folder: Path, workspace: Workspace, media: Media) -> None:
        self.root = str(folder)
        self.workspace = workspace
        self.media = media

    def describe(self, name: str = "") -> str:
        return printable(os.path.normpath(os.path.join(self.root, name)))

    def fetch(self, names: Sequence[str]) -> list[Path]:
        return [Path(os.path.normpath(os.path.join(self.root, name))) for name in names]

    def stamp(self, status: os.stat_result) -> str | None:
        return stamp_of(status)

    def has_folder(self, name: str) -> bool:
        return os.path.isdir(os.path.join(self.root, name))  # even an empty one

    def _list(self) -> Iterator[str]:
        real = Path(self.root).resolve()
        waiting = [("", frozenset(map(_identity, real.parents)))]
        while waiting:
            prefix, above = waiting.pop()
            folder = os.path.join(self.root, prefix)
            if (identity := _identity(folder)) in above:  # a link back up the tree
                continue
            entries = self._entries(folder)
            if prefix and any(entry.name in (WORKSPACE_FILE, RELEASE_FILE) for entry in entries):
                continue  # prebake's own output
            for entry in entries:
                if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                    waiting.append((f"{prefix}{entry.name}/", above | {identity}))
                elif not os.path.exists(entry) or entry.is_file() if entry.is_symlink() else entry.is_file():
                    yield prefix + entry.name  # a link that leads nowhere is listed, to be a named reject

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                return [entry for entry in entries if not is_hidden(entry.name) and entry.name != "lost+found"]
        except PermissionError:
            raise TerminalError(
                f"The user who runs prebake may not list {printable(folder)}. Allow that, or move the folder out."
            ) from None


def _identity(folder: Path | str) -> tuple[int, int]:
    status = os.stat(folder)
    return status.st_dev, status.st_ino
